// conjugo.hpp, with a stand-in for Eigen::ConjugateGradient and derivatives by Eigen's dual numbers.
#ifndef CONJUGO_EIGEN_HPP
#define CONJUGO_EIGEN_HPP

#include "conjugo.hpp"
#include "conjugo/eigen_autodiff.hpp"
#include "conjugo/eigen_cg.hpp"

#endif
