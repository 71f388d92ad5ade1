//! Reading an option's value from text.

/// A type that an option can have.
pub(super) trait Value: Sized {
    /// What a valid value looks like, for messages and the manual.
    fn expected() -> String;
    fn parse(text: &str) -> Option<Self>;
    fn is_valid(&self) -> bool {
        true
    }
}

impl Value for f64 {
    fn expected() -> String {
        "a finite number, zero or more".into()
    }
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
    fn is_valid(&self) -> bool {
        self.is_finite() && *self >= 0.0
    }
}

impl Value for usize {
    fn expected() -> String {
        "a whole number, zero or more".into()
    }
    fn parse(text: &str) -> Option<Self> {
        // Callers whose numbers are all doubles write 1e4 or 100.0.
        let whole = |v: &f64| *v >= 0.0 && v.fract() == 0.0;
        text.parse().ok().or_else(|| text.parse().ok().filter(whole).map(|v| v as usize))
    }
}

impl Value for bool {
    fn expected() -> String {
        "true or false".into()
    }
    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }
}

impl<T: Value> Value for Option<T> {
    fn expected() -> String {
        format!("auto, or {}", T::expected())
    }
    fn parse(text: &str) -> Option<Self> {
        if text == "auto" { Some(None) } else { T::parse(text).map(Some) }
    }
    fn is_valid(&self) -> bool {
        self.as_ref().is_none_or(T::is_valid)
    }
}
