# Builds the C libraries with Cargo. Gives the targets conjugo::conjugo (shared) and conjugo::static.
cmake_minimum_required(VERSION 3.20)

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(conjugo VERSION ${version} LANGUAGES C)
if(NOT UNIX)
  message(FATAL_ERROR "conjugo's CMake build needs Linux or macOS; elsewhere run `cargo build --release`")
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

find_program(CONJUGO_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(CONJUGO_PROFILE release CACHE STRING "Cargo's profile: release, whatever the build type, or dev")
set(CONJUGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")

# Before version 1, each minor version may change the ABI.
set(abi ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(link_name libconjugo${CMAKE_SHARED_LIBRARY_SUFFIX})
if(APPLE)
  set(shared_name libconjugo.${abi}.dylib)
  set(soname @rpath/${shared_name})
  set(soname_flag -Wl,-install_name,${soname})
else()
  set(shared_name libconjugo.so.${abi})
  set(soname ${shared_name})
  set(soname_flag -Wl,-soname,${soname})
endif()

string(REGEX REPLACE "^dev$" debug profile_dir ${CONJUGO_PROFILE})
set(built "${CONJUGO_TARGET_DIR}/${profile_dir}")
set(conjugo_libraries "${PROJECT_BINARY_DIR}/lib")
set(conjugo_headers "${PROJECT_SOURCE_DIR}/include")
add_custom_target(conjugo_cargo ALL
  COMMAND "${CONJUGO_CARGO}" rustc --package conjugo --lib --locked --profile ${CONJUGO_PROFILE}
          --target-dir "${CONJUGO_TARGET_DIR}" -- -C link-arg=${soname_flag}
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${conjugo_libraries}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${link_name}" "${conjugo_libraries}/${shared_name}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libconjugo.a" "${conjugo_libraries}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${shared_name} "${conjugo_libraries}/${link_name}"
  BYPRODUCTS "${conjugo_libraries}/${shared_name}" "${conjugo_libraries}/libconjugo.a"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

configure_file(cmake/conjugoTargets.cmake.in conjugoTargets.cmake @ONLY)
include("${PROJECT_BINARY_DIR}/conjugoTargets.cmake")
add_dependencies(conjugo::conjugo conjugo_cargo)
add_dependencies(conjugo::static conjugo_cargo)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/conjugo)
configure_package_config_file(cmake/conjugoConfig.cmake.in conjugoConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(conjugoConfigVersion.cmake COMPATIBILITY SameMinorVersion)
# Relative paths keep the pkg-config file right under `cmake --install --prefix`.
file(RELATIVE_PATH headers_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/conjugo.pc.in conjugo.pc @ONLY)

install(DIRECTORY "${conjugo_libraries}/" TYPE LIB USE_SOURCE_PERMISSIONS)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/conjugo.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
foreach(part Config ConfigVersion Targets)
  install(FILES "${PROJECT_BINARY_DIR}/conjugo${part}.cmake" DESTINATION ${package_dir})
endforeach()
