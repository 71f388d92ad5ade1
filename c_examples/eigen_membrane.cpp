// A loaded membrane in Eigen. Only the solver's type differs from a program that uses Eigen's own CG.
#include <conjugo_eigen.hpp>
#include <iostream>

int main() {
    const int side = 60, n = side * side;
    std::vector<Eigen::Triplet<double>> entries;
    for (int i = 0; i < n; i++) {
        entries.emplace_back(i, i, 4);
        for (int j : {i % side > 0 ? i - 1 : -1, i - side}) {
            if (j >= 0) entries.insert(entries.end(), {{i, j, -1}, {j, i, -1}});
        }
    }
    Eigen::SparseMatrix<double> a(n, n);
    a.setFromTriplets(entries.begin(), entries.end());
    const Eigen::VectorXd load = Eigen::VectorXd::Ones(n);

    conjugo::ConjugateGradient<Eigen::SparseMatrix<double>> cg(a);
    const Eigen::VectorXd sag = cg.solve(load);
    std::cout << cg.iterations() << " iterations, residual " << cg.error() << ", sag " << sag.maxCoeff() << '\n';
    if (cg.info() != Eigen::Success || (a * sag - load).norm() > 1e-11 * load.norm()) return 1;

    // A tighter membrane, starting from the last answer.
    conjugo::ConjugateGradient<Eigen::SparseMatrix<double>, Eigen::Lower | Eigen::Upper> tighter;
    tighter.setTolerance(1e-10).compute(2 * a);
    const Eigen::VectorXd less = tighter.solveWithGuess(load, sag);
    return tighter.info() == Eigen::Success && less.isApprox(sag / 2, 1e-7) ? 0 : 1;
}
