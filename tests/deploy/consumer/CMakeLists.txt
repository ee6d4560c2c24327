# A user's project, which finds the installed library.
cmake_minimum_required(VERSION 3.13)
project(consumer C CXX)
find_package(tensorpost ${WANTED} REQUIRED)

add_executable(shared softmax.c)
target_link_libraries(shared tensorpost::tensorpost)
add_executable(static softmax.c)
target_link_libraries(static tensorpost::tensorpost_static)
add_executable(version version.cc)
target_link_libraries(version tensorpost::tensorpost)
