// VELOC's C API: holds the process's one session, and turns results into return codes.
#include <veloc.h>

#include <climits>

#include "libckpt/compat/entry.hpp"
#include "libckpt/compat/veloc/session.hpp"
#include "libckpt/mpi/mpi_group.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

/// The group of a process that checkpoints by itself, and may have no MPI.
class Alone final : public Group {
 public:
  [[nodiscard]] uint32_t rank() const override { return 0; }
  [[nodiscard]] uint32_t size() const override { return 1; }
  [[nodiscard]] uint32_t ranks_on_node() const override { return 1; }
  void maximize(std::span<int64_t> /*values*/) override {}
  void broadcast(Bytes& /*bytes*/, uint32_t /*from*/) override {}
  std::vector<Bytes> gather(ByteView bytes) override { return {copy_of(bytes)}; }
};

struct Client {
  std::unique_ptr<Session> session;
  bool uses_mpi = false;
  /// True on all ranks but 0, which alone prints the errors of collective calls.
  bool quiet = false;
};

/// It is never destroyed, since a program may exit on one rank while its threads are at work.
Client& client() {
  static auto* const kClient = new Client;
  return *kClient;
}

template <class Body>
int in_session(const char* function, bool quiet, Body body) noexcept {
  const auto checked = [&]() -> Status {
    if (!client().session) return fail(EINVAL, "VELOC_Init has not succeeded");
    return body(*client().session);
  };
  return succeeds(function, quiet, checked) ? VELOC_SUCCESS : VELOC_FAILURE;
}

template <class Body>
int local(const char* function, Body body) noexcept {
  return in_session(function, false, body);
}

template <class Body>
int collective(const char* function, Body body) noexcept {
  return in_session(function, client().quiet, [&](Session& session) -> Status {
    if (client().uses_mpi) TRY(check_mpi_is_running());
    return body(session);
  });
}

template <class MakeGroup>
int initialize(const char* function, MakeGroup make_group, std::optional<uint32_t> single,
               const char* path) {
  const auto open = [&]() -> Status {
    if (client().session) return fail(EINVAL, "VELOC has been initialized already");
    TRY_LET(group, Result<std::unique_ptr<Group>>(make_group()));
    client().uses_mpi = !single;
    client().quiet = group->rank() != 0;
    TRY_LET(setup, group->run_on_rank_0([&] { return read_setup(text_or_empty(path)); }));
    client().session = std::make_unique<Session>(std::move(group), std::move(setup), single);
    return kDone;
  };
  return succeeds(function, client().quiet, open) ? VELOC_SUCCESS : VELOC_FAILURE;
}

Result<ByteSpan> region_at(int id, void* data, size_t count, size_t width) {
  int64_t size = 0;
  if (__builtin_mul_overflow(count, width, &size))
    return fail(EINVAL, "the size of region {} is absurd", id);
  if (data == nullptr && size != 0) return fail(EINVAL, "region {} is NULL, but not empty", id);
  return ByteSpan(static_cast<std::byte*>(data), static_cast<size_t>(size));
}

int protect(const char* function, int id, void* data, size_t count, size_t width,
            const char* name) {
  return local(function, [&](Session& session) {
    return status_of(session.memory(text_or_empty(name))[id] = region_at(id, data, count, width));
  });
}

int unprotect(const char* function, int id, const char* name) {
  return local(function, [&](Session& session) -> Status {
    if (session.memory(text_or_empty(name)).erase(id) == 1) return kDone;
    return fail(ENOENT, "region {} is not protected", id);
  });
}

int clear(const char* function, const char* name) {
  return local(function, [&](Session& session) -> Status {
    session.memory(text_or_empty(name)).clear();
    return kDone;
  });
}

int await(const char* function, const char* name) {
  return local(function, [&](Session& session) {
    return status_of(session.is_finished(text_or_empty(name), true));
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int VELOC_Init(MPI_Comm comm, const char* cfg_file) {
  return initialize(__func__, [&] { return make_mpi_group(comm); }, std::nullopt, cfg_file);
}

int VELOC_Init_single(unsigned int id, const char* cfg_file) {
  const auto alone = []() -> std::unique_ptr<Group> { return std::make_unique<Alone>(); };
  return initialize(__func__, alone, id, cfg_file);
}

int VELOC_Finalize(int drain) {
  const int closed =
      collective(__func__, [&](Session& session) { return session.close(drain != 0); });
  client().session.reset();
  return closed;
}

int VELOC_Mem_protect(int id, void* ptr, size_t count, size_t base_size) {
  return protect(__func__, id, ptr, count, base_size, nullptr);
}

int VELOC_Region_protect(int id, void* ptr, size_t count, size_t base_size, const char* name) {
  return protect(__func__, id, ptr, count, base_size, name);
}

int VELOC_Mem_unprotect(int id) { return unprotect(__func__, id, nullptr); }
int VELOC_Region_unprotect(int id, const char* name) { return unprotect(__func__, id, name); }
int VELOC_Mem_clear() { return clear(__func__, nullptr); }
int VELOC_Region_clear(const char* name) { return clear(__func__, name); }

int VELOC_Route_file(const char* original, char* routed) {
  return local(__func__, [&](Session& session) {
    return copy_out(session.route(text_or_empty(original)), routed, VELOC_MAX_NAME);
  });
}

int VELOC_Checkpoint_begin(const char* name, int version) {
  return collective(__func__, [&](Session& session) {
    return session.begin_checkpoint(text_or_empty(name), version, true);
  });
}

int VELOC_Checkpoint_mem() {
  return collective(__func__, [](Session& session) { return session.save_memory(Selection{}); });
}

int VELOC_Checkpoint_selective(int mode, int* ids, int id_count) {
  return collective(__func__, [&](Session& session) {
    return session.save_memory(Selection::read(mode, ids, id_count));
  });
}

int VELOC_Checkpoint_end(int success) {
  return collective(__func__,
                    [&](Session& session) { return session.end_checkpoint(success != 0); });
}

int VELOC_Checkpoint(const char* name, int version) {
  return collective(__func__, [&](Session& session) -> Status {
    TRY(session.begin_checkpoint(text_or_empty(name), version, false));
    return session.end_checkpoint(static_cast<bool>(session.save_memory(Selection{})));
  });
}

int VELOC_Checkpoint_wait() { return await(__func__, nullptr); }
int VELOC_Cleanup(const char* name) { return await(__func__, name); }

int VELOC_Checkpoint_finished() {
  int answer = VELOC_FAILURE;
  local(__func__, [&](Session& session) {
    const Result<bool> finished = session.is_finished("", false);
    // A save that has failed is over too.
    if (finished ? *finished : finished.code() != EINVAL) answer = VELOC_SUCCESS;
    return status_of(finished);
  });
  return answer;
}

int VELOC_Restart_test(const char* name, int version) {
  int answer = VELOC_FAILURE;
  collective(__func__, [&](Session& session) -> Status {
    TRY_LET(found, session.find_restart(text_or_empty(name), version));
    answer = static_cast<int>(found.value_or(VELOC_FAILURE));
    return kDone;
  });
  return answer;
}

int VELOC_Restart_begin(const char* name, int version) {
  return collective(__func__, [&](Session& session) {
    return session.begin_restart(text_or_empty(name), version);
  });
}

int VELOC_Recover_size(int id) {
  int answer = -1;
  local(__func__, [&](const Session& session) -> Status {
    TRY_LET(size, session.saved_size(id));
    if (!size) return kDone;
    if (*size > INT_MAX)
      return fail(EOVERFLOW, "region {} has {} bytes, too many for an int", id, *size);
    answer = static_cast<int>(*size);
    return kDone;
  });
  return answer;
}

int VELOC_Recover_mem() {
  return local(__func__, [](Session& session) { return session.recover({}); });
}

int VELOC_Recover_selective(int mode, int* ids, int id_count) {
  return local(__func__, [&](Session& session) -> Status {
    TRY_LET(selection, Selection::read(mode, ids, id_count));
    return session.recover(selection);
  });
}

int VELOC_Restart_end(int success) {
  return collective(__func__, [&](Session& session) {
    return session.end_restart(success != 0 ? Status(kDone)
                                            : fail(ECANCELED, "the program says that it failed"));
  });
}

int VELOC_Restart(const char* name, int version) {
  return collective(__func__, [&](Session& session) -> Status {
    TRY(session.begin_restart(text_or_empty(name), version));
    return session.end_restart(session.recover({}));
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cistern::ckpt::compat::veloc
