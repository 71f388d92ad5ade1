// Minimisation and logistic regression.
#ifndef CONJUGO_MINIMIZE_HPP
#define CONJUGO_MINIMIZE_HPP

#include "core.hpp"

namespace conjugo {

/// How a minimisation went.
struct Minimum : conjugo_minimum {
    std::string message;
    explicit Minimum(const conjugo_minimum &report)
        : conjugo_minimum(report), message(status == CONJUGO_OK ? conjugo_status_name(status) : conjugo_last_error()) {}
};

/// A function to minimise, with whatever else is known about it. NaN means that x is out of range.
class Objective {
public:
    using Evaluate = std::function<double(const double *x, double *gradient)>;
    using Batch = std::function<double(const double *x, std::size_t count, const std::size_t *terms, double *gradient)>;

    /// `f(x, gradient)` returns the value and writes the gradient. With `f(x)`, differences find it.
    template <class F, class = std::enable_if_t<!std::is_same_v<F, Objective>>> Objective(F f) {
        if constexpr (std::is_invocable_v<F &, const double *, double *>) {
            evaluate_ = std::move(f);
        } else {
            evaluate_ = [f = std::move(f)](const double *x, double *) mutable { return f(x); };
            is_value_only_ = true;
        }
    }
    /// The mean of numbered terms, for gradient descent in batches. `batch` gives the mean of some.
    Objective(std::size_t terms, Batch batch) : batch_(std::move(batch)), terms_(terms) {}

    /// Either may be empty, and entries may be infinite.
    template <class Array = std::vector<double>> Objective &bounds(const Array &lower, const Array &upper) {
        lower_ = detail::copy(lower), upper_ = detail::copy(upper);
        return *this;
    }
    /// Writes all n * n entries of the Hessian at x, for Newton's methods. They arrive as zeros.
    Objective &hessian(Operator dense) {
        hessian_ = [dense = std::move(dense), entries = std::vector<double>()](
                       std::size_t n, const double *x, conjugo_hessian &hessian) mutable {
            entries.assign(n * n, 0);
            dense(x, entries.data());
            hessian.dense = entries.data();
        };
        return *this;
    }
    /// Returns a view of the Hessian at x, whose arrays last until the next callback.
    Objective &sparse_hessian(std::function<conjugo_matrix(const double *x)> sparse) {
        hessian_ = [sparse = std::move(sparse)](std::size_t, const double *x, conjugo_hessian &hessian) {
            hessian.sparse = sparse(x);
        };
        return *this;
    }
    Objective &hessian_product(OperatorAt product) {
        product_ = std::move(product);
        return *this;
    }
    /// Applies a positive definite approximation to the inverse Hessian.
    Objective &preconditioner(OperatorAt inverse) {
        preconditioner_ = std::move(inverse);
        return *this;
    }

    /// The C form on n unknowns, valid while this object is.
    conjugo_objective view(std::size_t n) const {
        conjugo_objective c{};
        c.unknowns = n, c.user = detail::user(this), c.value_only = is_value_only_, c.terms = terms_;
        c.lower = detail::optional("lower", lower_, n), c.upper = detail::optional("upper", upper_, n);
        if (evaluate_) c.evaluate = call_evaluate;
        if (batch_) c.evaluate_batch = call_batch;
        if (hessian_) c.hessian = call_hessian;
        if (product_) c.hessian_product = call<&Objective::product_>;
        if (preconditioner_) c.precondition = call<&Objective::preconditioner_>;
        return c;
    }

private:
    static const Objective &of(void *user) { return *static_cast<const Objective *>(user); }

    static int32_t call_evaluate(void *user, std::size_t, const double *x, double *value, double *gradient) {
        return detail::shielded([&] { *value = of(user).evaluate_(x, gradient); });
    }
    static int32_t call_batch(void *user, std::size_t, const double *x, std::size_t count, const std::size_t *terms,
                              double *value, double *gradient) {
        return detail::shielded([&] { *value = of(user).batch_(x, count, terms, gradient); });
    }
    static int32_t call_hessian(void *user, std::size_t n, const double *x, conjugo_hessian *hessian) {
        return detail::shielded([&] { of(user).hessian_(n, x, *hessian); });
    }
    template <OperatorAt Objective::*map>
    static int32_t call(void *user, std::size_t, const double *x, const double *v, double *image) {
        return detail::shielded([&] { (of(user).*map)(x, v, image); });
    }

    Evaluate evaluate_;
    bool is_value_only_ = false;
    Batch batch_;
    std::size_t terms_ = 0;
    std::function<void(std::size_t, const double *, conjugo_hessian &)> hessian_;
    OperatorAt product_, preconditioner_;
    std::vector<double> lower_, upper_;
};

/// Minimises from x, and leaves the best point seen in it. Throws NotConverged if it stops short.
template <class X>
Minimum minimize(const Objective &objective, X &x, const Options &options = Options(), const Monitor &monitor = nullptr) {
    const conjugo_objective view = objective.view(detail::length(x));
    auto report = detail::blank<conjugo_minimum>();
    detail::check(conjugo_minimize(&view, std::data(x), options.get(), detail::Watcher(monitor), &report));
    return detail::converged(Minimum(report));
}

/// The components of the gradient at x that differences contradict.
template <class X> std::vector<std::size_t> check_gradient(const Objective &objective, const X &x) {
    const conjugo_objective view = objective.view(detail::length(x));
    std::vector<uint8_t> is_wrong(view.unknowns);
    detail::check(conjugo_check_gradient(&view, std::data(x), is_wrong.data()));
    std::vector<std::size_t> wrong;
    for (std::size_t i = 0; i < is_wrong.size(); i++) {
        if (is_wrong[i]) wrong.push_back(i);
    }
    return wrong;
}

/// A minimisation whose caller owns the loop: while (const double *x = m.ask()) m.tell(value, gradient).
class Minimizer {
public:
    template <class X>
    explicit Minimizer(const X &start, const Options &options = Options(), const std::vector<double> &lower = {},
                       const std::vector<double> &upper = {})
        : n_(detail::length(start)) {
        conjugo_minimizer *minimizer = nullptr;
        detail::check(conjugo_minimizer_new(n_, std::data(start), detail::optional("lower", lower, n_),
                                            detail::optional("upper", upper, n_), options.get(), &minimizer));
        handle_.reset(minimizer);
    }

    /// The point to evaluate next, valid until the next tell; null once the run has ended.
    const double *ask() { return conjugo_minimizer_ask(handle_.get()); }
    template <class Gradient> void tell(double value, const Gradient &gradient) {
        detail::check(conjugo_minimizer_tell(handle_.get(), value, detail::data("the gradient", gradient, n_)));
    }
    /// Writes the best point so far into x. Throws NotConverged unless the run has converged.
    template <class X> Minimum result(X &x) {
        auto report = detail::blank<conjugo_minimum>();
        detail::check(conjugo_minimizer_result(handle_.get(), detail::data("x", x, n_), &report));
        return detail::converged(Minimum(report));
    }

private:
    std::size_t n_;
    std::unique_ptr<conjugo_minimizer, void (*)(conjugo_minimizer *)> handle_{nullptr, conjugo_minimizer_free};
};

/// The summed logistic loss plus l2 |w|^2 / 2. It views the features, which have a row for each sample.
class Logistic {
public:
    /// The labels take two values, and the larger is positive.
    template <class Labels> Logistic(const conjugo_matrix &features, const Labels &labels) : labels_(detail::copy(labels)) {
        problem_.features = features, problem_.l2 = 1, problem_.intercept = 1;
    }
    /// Dense features, row after row.
    template <class Features, class Labels>
    Logistic(Shape shape, const Features &features, const Labels &labels) : Logistic(conjugo_matrix{}, labels) {
        problem_.features.rows = shape.rows, problem_.features.columns = shape.columns;
        problem_.dense = detail::data("the array of features", features, shape.rows * shape.columns);
    }

    /// The default is 1.
    Logistic &l2(double weight) {
        problem_.l2 = weight;
        return *this;
    }
    /// By default there is an intercept, with no penalty.
    Logistic &intercept(bool is_fitted) {
        problem_.intercept = is_fitted;
        return *this;
    }

    /// Writes a weight for each feature, then any intercept, into w. Throws NotConverged if it stops short.
    template <class W> Minimum fit(W &w, const Options &options = Options(), const Monitor &monitor = nullptr) const {
        conjugo_logistic problem = problem_;
        problem.labels = detail::data("the array of labels", labels_, problem.features.rows);
        double *weights = detail::data("w", w, problem.features.columns + (problem.intercept ? 1 : 0));
        auto report = detail::blank<conjugo_minimum>();
        detail::check(conjugo_logistic_regression(&problem, weights, options.get(), detail::Watcher(monitor), &report));
        return detail::converged(Minimum(report));
    }

private:
    conjugo_logistic problem_{};
    std::vector<double> labels_;
};

}  // namespace conjugo

#endif
