// What ckpt.h promises is checked by every rank of a real job: four ranks, with a buffer of 128 MiB
// or with none, whose destination is ./checkpoints.
//
// CHECK goes on after a failure, so no rank leaves the others waiting in a collective.
#pragma once

#include <ckpt.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "stage/posix/client_cache.hpp"
#include "tests/catch.hpp"

using Catch::Contains;

// Each rank looks at what another node has changed, which its own may have cached.
inline bool exists(const std::string& path) {
  return static_cast<bool>(cistern::stage::stat_afresh(path));
}
inline std::string latest_of(const std::string& checkpoint) {
  cistern::stage::revalidate_path(checkpoint + "/latest");
  return std::filesystem::read_symlink(checkpoint + "/latest");
}

inline void revalidate_tree(const std::string& path) {
  cistern::stage::revalidate_path(path);
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(path))) return;
  for (const auto& entry : std::filesystem::directory_iterator(path)) revalidate_tree(entry.path());
}

inline int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline bool has_buffer() { return std::getenv("BB_JOB") != nullptr; }

inline ckpt_t* open_handle(const char* name, const char* options = "") {
  ckpt_t* ckpt = nullptr;
  const int status = ckpt_open_with(MPI_COMM_WORLD, name, options, &ckpt);
  INFO(ckpt_error());
  REQUIRE(status == CKPT_OK);
  return ckpt;
}

template <class Action>
void on_first_rank(Action action) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (my_rank() == 0) action();
  MPI_Barrier(MPI_COMM_WORLD);
}

/// Saves each version with the version as its value, and drains it.
inline void save_numbers(const char* name, const char* options,
                         std::initializer_list<int64_t> versions) {
  ckpt_t* ckpt = open_handle(name, options);
  for (int64_t value : versions) {
    CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
    CHECK(ckpt_save(ckpt, value) == CKPT_OK);
    CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

/// Copies a checkpoint from ./checkpoints to ./moved, for which the buffer holds nothing.
inline void move_to_backing_only(const std::string& name) {
  on_first_rank([&] {
    std::filesystem::create_directories("moved");
    revalidate_tree("checkpoints/" + name);
    std::filesystem::copy(
        "checkpoints/" + name, "moved/" + name,
        std::filesystem::copy_options::recursive | std::filesystem::copy_options::copy_symlinks);
  });
}

inline void flip_last_bit(const char* path) {
  on_first_rank([&] {
    CHECK(exists(path));
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int last = file.seekg(-1, std::ios::end).get();
    file.seekp(-1, std::ios::end).put(static_cast<char>(last ^ 1));
  });
}

inline std::string contents_of(const std::filesystem::path& path) {
  CHECK(exists(path.string()));
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}
