# A project that uses Convoy: the installed package, or with -DREPOSITORY=URL, a copy of its own.
cmake_minimum_required(VERSION 4.4)
project(user LANGUAGES C)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(convoy GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${REVISION})
  FetchContent_MakeAvailable(convoy)
else()
  find_package(convoy 0.1 REQUIRED)
endif()

foreach(library convoy convoy_static)
  add_executable(with_${library} user.c)
  target_link_libraries(with_${library} PRIVATE convoy::${library})
endforeach()
