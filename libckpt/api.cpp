// The C API: checks pointers, and turns results and exceptions into return codes.
#include <ckpt.h>

#include <exception>
#include <new>

#include "libckpt/checkpoint.hpp"
#include "libckpt/mpi_group.hpp"

namespace {

using namespace cistern;
using cistern::ckpt::Checkpoint;
using cistern::ckpt::Extents;

std::string& last_error() {
  thread_local std::string message;
  return message;
}

/// `body` returns a Status, or a Result<int> with the code for success.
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

Result<Checkpoint*> behind(ckpt_t* handle) {
  if (handle == nullptr) return fail(EINVAL, "the handle is NULL; did ckpt_open fail?");
  return reinterpret_cast<Checkpoint*>(handle);
}

Result<Checkpoint*> behind_for_collective(ckpt_t* handle) {
  TRY(cistern::ckpt::check_mpi_is_running());
  return behind(handle);
}

Result<std::string> required(const char* name) {
  if (name == nullptr) return fail(EINVAL, "the name is NULL");
  return std::string(name);
}

Result<cistern::ckpt::Options> options_of(const char* name, const char* options, ckpt_t** handle) {
  if (handle == nullptr) return fail(EINVAL, "the place for the handle is NULL");
  TRY_LET(text, required(name));
  return cistern::ckpt::read_options(text, options != nullptr ? options : "");
}

Result<cistern::ckpt::Layout> array_layout(const std::string& name, int type, int ndims,
                                           const int64_t* global, const int64_t* offset,
                                           const int64_t* count) {
  if (type < CKPT_INT8 || type > CKPT_FLOAT64) return fail(EINVAL, "{} is no ckpt_type_t", type);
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

}  // namespace

int ckpt_open(MPI_Comm comm, const char* name, ckpt_t** ckpt) {
  return ckpt_open_with(comm, name, "", ckpt);
}

int ckpt_open_with(MPI_Comm comm, const char* name, const char* options, ckpt_t** ckpt) {
  return guard([&]() -> Status {
    if (ckpt != nullptr) *ckpt = nullptr;
    TRY_LET(group, cistern::ckpt::make_mpi_group(comm));
    TRY_LET(checkpoint, Checkpoint::open(std::move(group), options_of(name, options, ckpt)));
    if (ckpt != nullptr) *ckpt = reinterpret_cast<ckpt_t*>(checkpoint.release());
    return kDone;
  });
}

int ckpt_protect(ckpt_t* ckpt, const char* name, void* data, size_t bytes) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind(ckpt));
    TRY_LET(region, required(name));
    return checkpoint->regions().protect(
        {{.name = region, .block = {{0}, {static_cast<int64_t>(bytes)}}},
         static_cast<std::byte*>(data)});
  });
}

int ckpt_protect_array(ckpt_t* ckpt, const char* name, void* data, ckpt_type_t type, int ndims,
                       const int64_t* global, const int64_t* offset, const int64_t* count) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind(ckpt));
    TRY_LET(region, required(name));
    const auto layout = array_layout(region, type, ndims, global, offset, count);
    if (!layout) return checkpoint->regions().refuse(region, layout.error());
    return checkpoint->regions().protect({*layout, static_cast<std::byte*>(data)});
  });
}

int ckpt_unprotect(ckpt_t* ckpt, const char* name) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind(ckpt));
    TRY_LET(region, required(name));
    return checkpoint->regions().unprotect(region);
  });
}

int ckpt_restore(ckpt_t* ckpt, int64_t* version) {
  return guard([&]() -> Result<int> {
    TRY_LET(checkpoint, behind_for_collective(ckpt));
    TRY_LET(restored, checkpoint->restore());
    if (!restored) return CKPT_NONE;
    if (version != nullptr) *version = *restored;
    return CKPT_OK;
  });
}

int ckpt_save(ckpt_t* ckpt, int64_t version) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind_for_collective(ckpt));
    return checkpoint->save(version);
  });
}

int ckpt_wait(ckpt_t* ckpt, ckpt_level_t level) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind_for_collective(ckpt));
    switch (level) {
      case CKPT_CAPTURED:
        return kDone;
      case CKPT_PROTECTED:
        return checkpoint->wait_until_stored();
      case CKPT_DRAINED:
        return checkpoint->wait_until_drained();
    }
    return fail(EINVAL, "{} is no ckpt_level_t", static_cast<int>(level));
  });
}

int ckpt_close(ckpt_t* ckpt) {
  return guard([&]() -> Status {
    TRY_LET(checkpoint, behind(ckpt));
    const std::unique_ptr<Checkpoint> owned(checkpoint);
    TRY(cistern::ckpt::check_mpi_is_running());
    return checkpoint->close();
  });
}

const char* ckpt_error() { return last_error().c_str(); }
