# A user's project. With SOURCE it fetches conjugo; otherwise it finds the installed package.
cmake_minimum_required(VERSION 3.20)
project(user C)

if(SOURCE)
  include(FetchContent)
  FetchContent_Declare(conjugo SOURCE_DIR "${SOURCE}")
  FetchContent_MakeAvailable(conjugo)
else()
  find_package(conjugo 0.1 REQUIRED)
endif()

foreach(kind conjugo static)
  add_executable(with_${kind} ../../c_examples/fem_poisson.c)
  target_link_libraries(with_${kind} conjugo::${kind} m)
endforeach()
