cmake_minimum_required(VERSION 3.20)
project(lazuli_examples C CXX)

find_package(Lazuli REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE Lazuli::runtime_static)

add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE Lazuli::runtime)
