// The C API: checks pointers, and turns results and exceptions into return codes.
#include <ckpt.h>

#include <algorithm>
#include <exception>
#include <new>

#include "libckpt/checkpoint.hpp"
#include "libckpt/mpi/mpi_group.hpp"

namespace {

using namespace cistern;
using cistern::ckpt::Checkpoint;
using cistern::ckpt::Direction;
using cistern::ckpt::Extents;
using cistern::ckpt::Level;
using cistern::ckpt::Transfer;

static_assert(CKPT_BOOL + 1 == cistern::ckpt::kElementTypes.size());
static_assert(CKPT_MAX_DIMS == cistern::ckpt::kMaxDimensions);

std::string& last_error() {
  thread_local std::string message;
  return message;
}

/// Runs `body` and returns its C return code. `body` returns a Status, or a Result<int> with the
/// code for success.
template <class Body>
int guard(Body body) noexcept {
  try {
    const auto result = body();
    if (!result) {
      last_error() = result.error().message;
      return -result.code();
    }
    if constexpr (std::is_same_v<decltype(result), const Result<int>>) return *result;
    return CKPT_OK;
  } catch (const std::bad_alloc&) {
    last_error() = "out of memory";
    return -ENOMEM;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return -EIO;
  }
}

template <class Body>
int local(ckpt_t* handle, Body body) noexcept {
  return guard([&]() -> std::invoke_result_t<Body, Checkpoint&> {
    if (handle == nullptr) return fail(EINVAL, "the handle is NULL; did ckpt_open fail?");
    return body(*reinterpret_cast<Checkpoint*>(handle));
  });
}

template <class Body>
int collective(ckpt_t* handle, Body body) noexcept {
  return local(handle, [&](Checkpoint& checkpoint) -> std::invoke_result_t<Body, Checkpoint&> {
    TRY(cistern::ckpt::check_mpi_is_running());
    return body(checkpoint);
  });
}

Status present(const void* pointer, const char* what) {
  if (pointer == nullptr) return fail(EINVAL, "{} is NULL", what);
  return kDone;
}

Result<std::string> text(const char* value, const char* what = "the name") {
  TRY(present(value, what));
  if (*value == '\0') return fail(EINVAL, "{} is empty", what);
  return std::string(value);
}

std::optional<int64_t> wanted(int64_t version) {
  return version == CKPT_LATEST ? std::nullopt : std::optional(version);
}

Result<int> return_version(const Result<std::optional<int64_t>>& restored, int64_t* version) {
  TRY_LET(found, restored);
  if (!found) return CKPT_NONE;
  if (version != nullptr) *version = *found;
  return CKPT_OK;
}

Status return_answer(const Result<bool>& answer, int* yes) {
  if (yes != nullptr) *yes = answer && *answer ? 1 : 0;
  return status_of(answer);
}

Result<Level> level_of(int level) {
  if (level < CKPT_CAPTURED || level > CKPT_DRAINED)
    return fail(EINVAL, "{} is no ckpt_level_t", level);
  return static_cast<Level>(level - CKPT_CAPTURED);
}

Result<cistern::ckpt::Layout> array_layout(const std::string& name, int type, int ndims,
                                           const int64_t* global, const int64_t* offset,
                                           const int64_t* count) {
  if (type < CKPT_INT8 || type > CKPT_BOOL)
    return fail(EINVAL, "{} is no array's ckpt_type_t", type);
  if (ndims < 1 || ndims > CKPT_MAX_DIMS) {
    return fail(EINVAL, "ndims is {}, not 1 to {}", ndims, CKPT_MAX_DIMS);
  }
  if (global == nullptr || offset == nullptr || count == nullptr) {
    return fail(EINVAL, "global, offset or count is NULL");
  }
  const auto extents = [ndims](const int64_t* values) { return Extents(values, values + ndims); };
  return cistern::ckpt::Layout{
      name, static_cast<uint32_t>(type), extents(global), {extents(offset), extents(count)}};
}

ckpt_region_t to_region(const cistern::ckpt::Description& found) {
  const cistern::ckpt::Layout& layout = found.layout;
  ckpt_region_t region{.version = found.version,
                       .bytes = layout.bytes(),
                       .type = static_cast<ckpt_type_t>(layout.type),
                       .ndims = static_cast<int>(layout.shape.size()),
                       .ranks = static_cast<int>(found.ranks)};
  std::ranges::copy(layout.shape, &region.global[0]);
  std::ranges::copy(layout.block.offset, &region.offset[0]);
  std::ranges::copy(layout.block.count, &region.count[0]);
  return region;
}

int start_transfer(ckpt_t* ckpt, Direction direction, const char* source, const char* destination,
                   ckpt_transfer_t** transfer) {
  if (transfer != nullptr) *transfer = nullptr;
  return local(ckpt, [&](const Checkpoint& checkpoint) -> Status {
    if (transfer == nullptr) return fail(EINVAL, "the place for the transfer is NULL");
    TRY_LET(from, text(source, "the source"));
    TRY_LET(to, text(destination, "the destination"));
    TRY_LET(started, checkpoint.backend().start_transfer(direction, from, to));
    *transfer = reinterpret_cast<ckpt_transfer_t*>(started.release());
    return kDone;
  });
}

}  // namespace

int ckpt_open(MPI_Comm comm, const char* name, ckpt_t** ckpt) {
  return ckpt_open_with(comm, name, "", ckpt);
}

int ckpt_open_with(MPI_Comm comm, const char* name, const char* options, ckpt_t** ckpt) {
  return guard([&]() -> Status {
    if (ckpt != nullptr) *ckpt = nullptr;
    TRY_LET(group, cistern::ckpt::make_mpi_group(comm));
    const Result<std::string> named =
        ckpt != nullptr ? text(name) : fail(EINVAL, "the place for the handle is NULL");
    TRY_LET(checkpoint,
            Checkpoint::open(std::move(group), named, options != nullptr ? options : ""));
    if (ckpt != nullptr) *ckpt = reinterpret_cast<ckpt_t*>(checkpoint.release());
    return kDone;
  });
}

int ckpt_open_fortran(MPI_Fint comm, const char* name, const char* options, ckpt_t** ckpt) {
  const bool running = static_cast<bool>(cistern::ckpt::check_mpi_is_running());
  return ckpt_open_with(running ? MPI_Comm_f2c(comm) : MPI_COMM_NULL, name, options, ckpt);
}

int ckpt_refuse_fortran(ckpt_t* ckpt, const char* name, const char* why) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Status {
    return checkpoint.regions().refuse(name, {EINVAL, why});
  });
}

int ckpt_close(ckpt_t* ckpt) {
  const std::unique_ptr<Checkpoint> owned(reinterpret_cast<Checkpoint*>(ckpt));
  return collective(ckpt, [](Checkpoint& checkpoint) { return checkpoint.close(); });
}

void ckpt_abandon(ckpt_t* ckpt) { delete reinterpret_cast<Checkpoint*>(ckpt); }

const char* ckpt_error() { return last_error().c_str(); }

int ckpt_protect(ckpt_t* ckpt, const char* name, void* data, size_t bytes) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Status {
    TRY_LET(region, text(name));
    return checkpoint.regions().protect(
        {{.name = region, .block = {{0}, {static_cast<int64_t>(bytes)}}},
         static_cast<std::byte*>(data)});
  });
}

int ckpt_protect_array(ckpt_t* ckpt, const char* name, void* data, ckpt_type_t type, int ndims,
                       const int64_t* global, const int64_t* offset, const int64_t* count) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Status {
    TRY_LET(region, text(name));
    auto layout = array_layout(region, type, ndims, global, offset, count);
    if (!layout) return checkpoint.regions().refuse(region, layout.error());
    return checkpoint.regions().protect({std::move(*layout), static_cast<std::byte*>(data)});
  });
}

int ckpt_set_layout(ckpt_t* ckpt, const char* name, const int64_t* extent, const int64_t* start) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Status {
    TRY_LET(region, text(name));
    return checkpoint.regions().set_layout(region, extent, start);
  });
}

int ckpt_unprotect(ckpt_t* ckpt, const char* name) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Status {
    TRY_LET(region, text(name));
    return checkpoint.regions().unprotect(region);
  });
}

int ckpt_restore(ckpt_t* ckpt, int64_t* version) {
  return collective(ckpt, [&](Checkpoint& checkpoint) {
    return return_version(checkpoint.restore(std::nullopt), version);
  });
}

int ckpt_restore_version(ckpt_t* ckpt, int64_t version) {
  return collective(ckpt, [&](Checkpoint& checkpoint) {
    return return_version(checkpoint.restore(wanted(version)), nullptr);
  });
}

int ckpt_query(ckpt_t* ckpt, int64_t version, const char* name, ckpt_region_t* region) {
  return local(ckpt, [&](Checkpoint& checkpoint) -> Result<int> {
    if (region == nullptr) return fail(EINVAL, "the place for the region is NULL");
    TRY_LET(sought, text(name));
    TRY_LET(found, checkpoint.query(wanted(version), sought));
    if (!found) return CKPT_NONE;
    *region = to_region(*found);
    return CKPT_OK;
  });
}

int ckpt_save(ckpt_t* ckpt, int64_t version) {
  return collective(ckpt, [&](Checkpoint& checkpoint) { return checkpoint.save(version); });
}

int ckpt_save_deferred(ckpt_t* ckpt, int64_t version) {
  return collective(ckpt,
                    [&](Checkpoint& checkpoint) { return checkpoint.save_deferred(version); });
}

int ckpt_wait(ckpt_t* ckpt, ckpt_level_t level) {
  return collective(ckpt, [&](Checkpoint& checkpoint) { return checkpoint.wait(level_of(level)); });
}

int ckpt_should_save(ckpt_t* ckpt, int* yes) {
  return collective(ckpt, [&](Checkpoint& checkpoint) {
    return return_answer(checkpoint.should_save(present(yes, "the place for the answer")), yes);
  });
}

int ckpt_should_stop(ckpt_t* ckpt, int* yes) {
  return collective(ckpt, [&](Checkpoint& checkpoint) {
    return return_answer(checkpoint.should_stop(present(yes, "the place for the answer")), yes);
  });
}

int ckpt_begin_save(ckpt_t* ckpt, int64_t version) {
  return collective(ckpt, [&](Checkpoint& checkpoint) { return checkpoint.begin_save(version); });
}

int ckpt_begin_restore(ckpt_t* ckpt, int64_t* version) {
  return collective(ckpt, [&](Checkpoint& checkpoint) {
    return return_version(checkpoint.begin_restore(), version);
  });
}

int ckpt_path(ckpt_t* ckpt, const char* file, char* path, size_t size) {
  return local(ckpt, [&](const Checkpoint& checkpoint) -> Status {
    if (path == nullptr) return fail(EINVAL, "the place for the path is NULL");
    if (size > 0) *path = '\0';
    TRY_LET(name, text(file, "the file's name"));
    TRY_LET(found, checkpoint.path(name));
    if (found.size() >= size) {
      return fail(ERANGE, "the path needs {} bytes, and there is room for {}", found.size() + 1,
                  size);
    }
    *std::ranges::copy(found, path).out = '\0';
    return kDone;
  });
}

int ckpt_end(ckpt_t* ckpt, int valid) {
  return collective(ckpt, [&](Checkpoint& checkpoint) { return checkpoint.end(valid != 0); });
}

int ckpt_stage_in(ckpt_t* ckpt, const char* source, const char* destination,
                  ckpt_transfer_t** transfer) {
  return start_transfer(ckpt, Direction::kIn, source, destination, transfer);
}

int ckpt_stage_out(ckpt_t* ckpt, const char* source, const char* destination,
                   ckpt_transfer_t** transfer) {
  return start_transfer(ckpt, Direction::kOut, source, destination, transfer);
}

int ckpt_transfer_test(ckpt_transfer_t* transfer, int* done) {
  return guard([&]() -> Status {
    if (transfer == nullptr || done == nullptr)
      return fail(EINVAL, "the transfer or the place for the answer is NULL");
    const Result<bool> succeeded = reinterpret_cast<Transfer*>(transfer)->test();
    *done = !succeeded || *succeeded ? 1 : 0;
    return status_of(succeeded);
  });
}

int ckpt_transfer_wait(ckpt_transfer_t* transfer) {
  const std::unique_ptr<Transfer> owned(reinterpret_cast<Transfer*>(transfer));
  return guard(
      [&]() -> Status { return owned ? owned->wait() : fail(EINVAL, "the transfer is NULL"); });
}
