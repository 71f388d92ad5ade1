// Ceres' side of race_ceres.py.
//     race_ceres FILE                             prints the file's cost
//     race_ceres FILE SOLVER RADIUS GOAL THREADS  prints the seconds taken and the cost reached
#define GLOG_USE_GLOG_EXPORT
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

struct Sighting {
    int camera, point;
    double pixel[2];

    template <class T> bool operator()(const T *lens, const T *place, T *r) const {
        T p[3];
        ceres::AngleAxisRotatePoint(lens, place, p);
        const T depth = -(p[2] + lens[5]), u = (p[0] + lens[3]) / depth, v = (p[1] + lens[4]) / depth;
        const T square = u * u + v * v, zoom = lens[6] * (1.0 + square * (lens[7] + square * lens[8]));
        r[0] = zoom * u - pixel[0], r[1] = zoom * v - pixel[1];
        return true;
    }
};

struct Bundle {
    std::vector<Sighting> sightings;
    std::vector<double> cameras, points;

    explicit Bundle(std::istream &file) {
        std::size_t counts[3] = {};
        file >> counts[0] >> counts[1] >> counts[2];
        cameras.resize(9 * counts[0]), points.resize(3 * counts[1]), sightings.resize(counts[2]);
        for (Sighting &s : sightings) file >> s.camera >> s.point >> s.pixel[0] >> s.pixel[1];
        for (double &value : cameras) file >> value;
        for (double &value : points) file >> value;
        if (!file) throw std::runtime_error("this is not a whole BAL file in plain text");
    }

    void build(ceres::Problem &problem, ceres::Solver::Options &options) {
        for (const Sighting &s : sightings) {
            problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Sighting, 2, 9, 3>(new Sighting(s)), nullptr,
                                     &cameras.at(9 * s.camera), &points.at(3 * s.point));
        }
        // Naming the points spares Ceres its search for what to eliminate.
        auto &order = *(options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>());
        for (std::size_t k = 0; k < points.size(); k += 3) order.AddElementToGroup(&points[k], 0);
        for (std::size_t k = 0; k < cameras.size(); k += 9) order.AddElementToGroup(&cameras[k], 1);
    }
};

struct Motion {
    long from, to;
    double x, y, turn;
    Eigen::Matrix3d weight;

    template <class T> bool operator()(const T *a, const T *b, T *r) const {
        const T c = cos(a[2]), s = sin(a[2]), east = b[0] - a[0], north = b[1] - a[1], miss = b[2] - a[2] - turn;
        const T e[] = {c * east + s * north - x, c * north - s * east - y, miss - 2 * M_PI * floor(miss / (2 * M_PI) + 0.5)};
        for (int i = 0; i < 3; i++) r[i] = weight(i, 0) * e[0] + weight(i, 1) * e[1] + weight(i, 2) * e[2];
        return true;
    }
};

struct Poses {
    std::map<long, std::array<double, 3>> poses;
    std::vector<Motion> motions;

    explicit Poses(std::istream &file) {
        for (std::string tag; file >> tag;) {
            if (tag == "VERTEX_SE2") {
                long id = 0;
                file >> id;
                for (double &value : poses[id]) file >> value;
            } else if (tag == "EDGE_SE2") {
                Motion &m = motions.emplace_back();
                Eigen::Matrix3d information = Eigen::Matrix3d::Zero();
                file >> m.from >> m.to >> m.x >> m.y >> m.turn;
                for (int i = 0; i < 3; i++) {
                    for (int j = i; j < 3; j++) file >> information(i, j);
                }
                m.weight = information.selfadjointView<Eigen::Upper>().llt().matrixU();
            } else {
                throw std::runtime_error(tag + " is neither VERTEX_SE2 nor EDGE_SE2");
            }
        }
    }

    void build(ceres::Problem &problem, ceres::Solver::Options &) {
        for (const Motion &m : motions) {
            problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Motion, 3, 3, 3>(new Motion(m)), nullptr,
                                     poses.at(m.from).data(), poses.at(m.to).data());
        }
        problem.SetParameterBlockConstant(poses.begin()->second.data());
    }
};

using Clock = std::chrono::steady_clock;

/// Stops the clock as soon as the cost is low enough, before Ceres tidies up.
struct Goal : ceres::IterationCallback {
    double cost = 0;
    Clock::time_point last_step;

    ceres::CallbackReturnType operator()(const ceres::IterationSummary &step) override {
        last_step = Clock::now();
        return step.step_is_successful && step.cost <= cost ? ceres::SOLVER_TERMINATE_SUCCESSFULLY : ceres::SOLVER_CONTINUE;
    }
};

template <class Model> void run(Model model, const std::vector<std::string> &words) {
    const Clock::time_point start = Clock::now();
    ceres::Problem problem;
    ceres::Solver::Options options;
    model.build(problem, options);
    if (words.empty()) {
        double cost = INFINITY;
        problem.Evaluate({}, &cost, nullptr, nullptr, nullptr);
        std::cout << cost << '\n';
        return;
    }
    Goal goal;
    options.use_explicit_schur_complement = words.at(0) == "explicit_schur";
    ceres::StringToLinearSolverType(options.use_explicit_schur_complement ? "iterative_schur" : words[0], &options.linear_solver_type);
    options.initial_trust_region_radius = std::stod(words.at(1));
    goal.cost = std::stod(words.at(2));
    options.num_threads = std::stoi(words.at(3));
    options.preconditioner_type = ceres::SCHUR_JACOBI;
    options.max_num_iterations = 200, options.function_tolerance = 1e-7;
    options.logging_type = ceres::SILENT, options.callbacks = {&goal};
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
    if (!summary.IsSolutionUsable()) throw std::runtime_error(summary.message);
    std::cout << std::chrono::duration<double>(goal.last_step - start).count() << ' ' << summary.final_cost << '\n';
}

int main(int count, char **words) {
    if (count < 2) return 2;
    std::ifstream file(words[1]);
    std::cout.precision(17);
    if (std::filesystem::path(words[1]).extension() == ".g2o") run(Poses(file), {words + 2, words + count});
    else run(Bundle(file), {words + 2, words + count});
}
