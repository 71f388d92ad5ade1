# The peers and the packages that the benchmarks need. They also need Cargo, cc, c++ and gfortran.
#
#     micromamba create -n conjugo-benches -f benches/environment.yml
#     micromamba activate conjugo-benches
#     pip install . && cargo build --release --lib --examples
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - numpy
  - scipy
  - matplotlib-base
  - networkx
  - scikit-fem
  - scikit-learn
  - scikit-sparse=0.4
  - petsc=*=real*
  - petsc4py
  - mpich
  - mpi4py
  - liblbfgs
  - ceres-solver=2.2=cpugpl*
  - eigen
  - libblas=*=*openblas
