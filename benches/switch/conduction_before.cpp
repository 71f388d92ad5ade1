// Steady heat in a cube of uneven conductivity. Prints the seconds of the solve, then some temperatures.
#include <Eigen/Sparse>
#include <chrono>
#include <iostream>
#include <vector>

int main(int, char **words) {
    const int side = std::stoi(words[1]), n = side * side * side;
    std::vector<Eigen::Triplet<double>> entries;
    for (int i = 0; i < n; i++) {
        if (i < side * side) entries.emplace_back(i, i, 1);
        for (int step : {1, side, side * side}) {
            if (i / step % side == side - 1) continue;
            const double k = std::exp(2 * std::sin(0.3 * (i % side)) * std::cos(0.2 * (i / side % side)));
            entries.insert(entries.end(), {{i, i, k}, {i + step, i + step, k}, {i, i + step, -k}, {i + step, i, -k}});
        }
    }
    Eigen::SparseMatrix<double> a(n, n);
    a.setFromTriplets(entries.begin(), entries.end());
    const Eigen::VectorXd heat = Eigen::VectorXd::LinSpaced(n, 0, 1);

    const auto start = std::chrono::steady_clock::now();
    Eigen::ConjugateGradient<Eigen::SparseMatrix<double>, Eigen::Lower | Eigen::Upper> cg;
    cg.setTolerance(1e-8).compute(a);
    const Eigen::VectorXd temperature = cg.solve(heat);
    std::cout.precision(17);
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    for (int i = 0; i < n; i += 97) std::cout << ' ' << temperature[i];
    return cg.info() == Eigen::Success ? 0 : 1;
}
