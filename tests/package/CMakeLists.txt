# A user's project that finds the installed package.
cmake_minimum_required(VERSION 3.20)
project(user C)

find_package(conjugo 0.1 REQUIRED)

foreach(kind conjugo static)
  add_executable(with_${kind} main.c)
  target_link_libraries(with_${kind} conjugo::${kind})
endforeach()
