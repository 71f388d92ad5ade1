// Least squares in blocks, over parameters that stay in the caller's arrays, as in Ceres.
#ifndef CONJUGO_BLOCKS_HPP
#define CONJUGO_BLOCKS_HPP

#include <array>
#include <atomic>
#include <map>

#include "least_squares.hpp"

namespace conjugo {

/// A function of parameter blocks with these sizes. `evaluate` has the shape of Ceres' CostFunction::Evaluate,
/// bool(const double *const *parameters, double *residuals, double **jacobians), and false rejects the point.
template <class Evaluate, std::size_t Residuals, std::size_t... Sizes> struct Cost {
    Evaluate evaluate;
};

template <std::size_t Residuals, std::size_t... Sizes, class Evaluate> Cost<Evaluate, Residuals, Sizes...> cost(Evaluate evaluate) {
    return {std::move(evaluate)};
}

/// Names a residual block.
enum class ResidualId : std::size_t {};

/// Whether several threads may call costs and manifolds at once.
enum class Callbacks { serial, thread_safe };

namespace detail {

/// Holds the first exception that any thread's callback throws. Later callbacks fail without running.
class Trap {
public:
    template <class Body> bool run(Body body) noexcept {
        try {
            return !is_sprung() && succeeds(body);
        } catch (...) {
            if (!is_sprung_.exchange(true)) caught_ = std::current_exception();
            return false;
        }
    }
    bool is_sprung() const { return is_sprung_.load(std::memory_order_relaxed); }
    /// Call it once the library has returned, and so has joined its threads.
    void rethrow() {
        if (is_sprung_.exchange(false)) std::rethrow_exception(std::exchange(caught_, nullptr));
    }

private:
    std::atomic<bool> is_sprung_{false};
    std::exception_ptr caught_;
};

}  // namespace detail

/// Residual blocks over parameter blocks. A parameter block is named by its address, which must stay valid:
/// a solve starts from the values there, and leaves there the best that it found.
class Blocks {
public:
    struct Parameters {
        double *values;
        std::size_t size;
    };

    explicit Blocks(Callbacks callbacks = Callbacks::serial)
        : handle_(conjugo_blocks_new(callbacks == Callbacks::thread_safe), conjugo_blocks_free) {}

    /// Adds a residual block, and those of its parameter blocks that are new.
    template <class Evaluate, std::size_t Residuals, std::size_t... Sizes, class... Doubles>
    ResidualId add(Cost<Evaluate, Residuals, Sizes...> cost, Doubles *...blocks) {
        static_assert(sizeof...(Sizes) == sizeof...(Doubles), "give one address for each of the cost's parameter blocks");
        const std::array<std::size_t, sizeof...(Sizes)> sizes{Sizes...}, ids{add_parameters({blocks, Sizes})...};
        return add_by_id(std::move(cost.evaluate), Residuals, sizes, ids);
    }
    /// The same, for sizes that are known only at run time.
    template <class Evaluate> ResidualId add(Evaluate evaluate, std::size_t residuals, const std::vector<Parameters> &blocks) {
        std::vector<std::size_t> sizes, ids;
        for (const Parameters &block : blocks) sizes.push_back(block.size), ids.push_back(add_parameters(block));
        return add_by_id(std::move(evaluate), residuals, sizes, ids);
    }
    void remove(ResidualId id) {
        detail::check(conjugo_blocks_remove_residuals(get(), number(id)));
        costs_[number(id)].reset();
    }
    /// Forgets a parameter block that no residual block uses. Do so before freeing its array.
    void remove(double *values) {
        detail::check(conjugo_blocks_remove_parameters(get(), find(values).id));
        blocks_.erase(values);
    }

    void set_loss(ResidualId id, conjugo_loss loss, double scale = 1) {
        detail::check(conjugo_blocks_set_loss(get(), number(id), loss, scale));
    }
    /// Weighs a residual block by a symmetric positive semidefinite matrix, given row by row.
    template <class Array = std::vector<double>> void set_information(ResidualId id, const Array &matrix) {
        detail::check(conjugo_blocks_set_information(get(), number(id), std::data(matrix), detail::length(matrix)));
    }
    void set_fixed(double *values, bool is_fixed = true) {
        detail::check(conjugo_blocks_set_fixed(get(), find(values).id, is_fixed));
    }
    template <class Array = std::vector<double>> void set_bounds(double *values, const Array &lower, const Array &upper) {
        const Block &block = find(values);
        detail::check(conjugo_blocks_set_bounds(get(), block.id, detail::data("lower", lower, block.size),
                                                detail::data("upper", upper, block.size)));
    }
    void set_manifold(double *values, conjugo_manifold manifold) {
        Block &block = find(values);
        detail::check(conjugo_blocks_set_manifold(get(), block.id, manifold));
        const bool has_quaternion = manifold == CONJUGO_MANIFOLD_QUATERNION || manifold == CONJUGO_MANIFOLD_POSE3;
        block.dimension = has_quaternion ? block.size - 1 : block.size;
    }
    /// `plus(x, delta, out)` moves x by a step of `dimension` entries, and `jacobian(x, out)` writes the
    /// derivative of that at zero, by rows.
    void set_manifold(double *values, std::size_t dimension, OperatorAt plus, Operator jacobian) {
        const auto both = [plus, jacobian](const double *x, const double *delta, double *out) {
            delta ? plus(x, delta, out) : jacobian(x, out);
        };
        using Manifold = Held<decltype(both)>;
        const conjugo_plus_fn call = [](void *user, const double *x, const double *delta, double *out) -> int32_t {
            return Manifold::call(user, x, delta, out) ? 0 : 1;
        };
        Block &block = find(values);
        Owned manifold = hold(both);
        detail::check(conjugo_blocks_set_own_manifold(get(), block.id, dimension, call, manifold.get()));
        block.dimension = dimension, block.manifold = std::move(manifold);
    }

    /// Throws NotConverged if it stops short, or the first exception that a callback threw on any thread.
    Fit solve(const Options &options = Options(), const Monitor &monitor = nullptr) {
        const Monitor go_on = [&](const conjugo_progress &progress) {
            return !trap_->is_sprung() && (!monitor || monitor(progress));
        };
        auto report = detail::blank<conjugo_fit_report>();
        read_values();
        const conjugo_status status = conjugo_blocks_solve(get(), options.get(), detail::Watcher(go_on), &report);
        if (status >= 0) {
            for (const auto &[values, block] : blocks_) conjugo_blocks_values(get(), block.id, values);
        }
        finish(status);
        return detail::converged(Fit(report));
    }

    /// The joint statistics of some parameter blocks at their values, in the coordinates of their steps.
    Statistics statistics(const std::vector<double *> &chosen, const Options &options = Options()) {
        std::vector<std::size_t> ids;
        std::size_t k = 0;
        for (double *values : chosen) ids.push_back(find(values).id), k += find(values).dimension;
        read_values();
        return detail::statistics(k, [&](conjugo_statistics *wanted) {
            finish(conjugo_blocks_statistics(get(), ids.data(), ids.size(), options.get(), wanted));
        });
    }

private:
    using Owned = std::unique_ptr<void, void (*)(void *)>;
    static Owned nothing() { return {nullptr, nullptr}; }

    struct Block {
        std::size_t id, size, dimension;
        Owned manifold = nothing();
    };

    /// A callback, as the library holds it.
    template <class Function> struct Held {
        Function function;
        detail::Trap *trap;

        template <class... Arguments> static bool call(void *user, Arguments... arguments) {
            Held &held = *static_cast<Held *>(user);
            return held.trap->run([&] { return held.function(arguments...); });
        }
    };

    template <class Function> Owned hold(Function function) {
        return {new Held<Function>{std::move(function), trap_.get()}, [](void *held) { delete static_cast<Held<Function> *>(held); }};
    }

    conjugo_blocks *get() { return handle_.get(); }
    static std::size_t number(ResidualId id) { return static_cast<std::size_t>(id); }

    Block &find(double *values) {
        const auto found = blocks_.find(values);
        detail::require(found != blocks_.end(), "no residual block has been added with a parameter block at this address");
        return found->second;
    }

    std::size_t add_parameters(Parameters block) {
        const auto next = blocks_.lower_bound(block.values);
        if (next != blocks_.end() && next->first == block.values) {
            detail::require(next->second.size == block.size, "this parameter block was added before with another size");
            return next->second.id;
        }
        const std::less_equal<const double *> is_before;
        const auto end = [](auto known) { return known->first + known->second.size; };
        detail::require((next == blocks_.end() || is_before(block.values + block.size, next->first)) &&
                            (next == blocks_.begin() || is_before(end(std::prev(next)), block.values)),
                        "this parameter block overlaps another");
        std::size_t id = 0;
        detail::check(conjugo_blocks_add_parameters(get(), block.values, block.size, &id));
        blocks_.emplace_hint(next, block.values, Block{id, block.size, block.size});
        return id;
    }

    template <class Evaluate, class List> ResidualId add_by_id(Evaluate evaluate, std::size_t residuals, const List &sizes, const List &ids) {
        conjugo_cost kind{};
        kind.evaluate = Held<Evaluate>::call, kind.residual_count = residuals;
        kind.block_count = sizes.size(), kind.block_sizes = sizes.data();
        // Ids count from zero, so each is its cost's place. The cost is stored first, as storing may throw.
        costs_.push_back(hold(std::move(evaluate)));
        const conjugo_status status = conjugo_blocks_add_residuals(get(), &kind, 1, ids.data(), costs_.back().get(), 0, nullptr);
        if (status != CONJUGO_OK) costs_.pop_back();
        detail::check(status);
        return ResidualId{costs_.size() - 1};
    }

    void read_values() {
        for (const auto &[values, block] : blocks_) detail::check(conjugo_blocks_set_values(get(), block.id, values));
    }

    void finish(conjugo_status status) {
        trap_->rethrow();
        detail::check(status);
    }

    std::unique_ptr<detail::Trap> trap_ = std::make_unique<detail::Trap>();
    std::map<double *, Block> blocks_;
    std::vector<Owned> costs_;
    std::unique_ptr<conjugo_blocks, void (*)(conjugo_blocks *)> handle_;
};

}  // namespace conjugo

#endif
