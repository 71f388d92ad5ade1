//! The `conjugo` command.

mod arguments;
mod info;
mod inputs;
mod show;
mod solve;

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What a subcommand has to say, in both forms.
struct Outcome {
    succeeded: bool,
    text: String,
    json: serde_json::Value,
}

/// Tells the user something on standard error, which may be closed.
fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "conjugo: {message}");
}

fn main() -> ExitCode {
    // A limit on file size then fails the write, instead of killing us and stranding the draft.
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    let matches = arguments::command().get_matches();
    let (name, arguments) = matches.subcommand().expect("clap requires a subcommand");
    let outcome = if name == "solve" { solve::run(arguments) } else { info::run(arguments) };
    let (code, text, json) = match outcome {
        Ok(outcome) => (u8::from(!outcome.succeeded), outcome.text, outcome.json),
        Err(error) => {
            note(format_args!("error: {error}"));
            (2, String::new(), json!({ "status": "error", "message": error.to_string() }))
        }
    };
    let text = if arguments.get_flag("json") { format!("{json}\n") } else { text };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(format_args!("error: standard output: {error}"));
            ExitCode::from(2)
        }
        _ => ExitCode::from(code),
    }
}
