// SCR 3 and VELOC 1.8, through their documented C APIs.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/bench/subject.hpp"

namespace bench {
namespace {

/// Both return 0 for success.
class Peer : public Subject {
 public:
  void tidy() override { std::filesystem::remove(file_); }

 protected:
  Peer(PeerSetup setup, const char* library)
      : setup_(std::move(setup)),
        library_(::dlopen(fmt::format("{}/lib/{}", setup_.prefix, library).c_str(), RTLD_NOW)) {
    if (library_ == nullptr) require(false, ::dlerror());
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, name));
    require(function != nullptr && function(arguments...) == 0, fmt::format("{} failed", name));
  }

  /// In case the peer has left that to the kernel.
  void sync_file() const {
    if (!setup_.drains) return;
    const int fd = ::open(file_.c_str(), O_RDONLY);
    require(fd >= 0 && ::fsync(fd) == 0 && ::close(fd) == 0, file_ + " was not drained");
  }

  PeerSetup setup_;
  /// This rank's last save, on backing storage.
  std::string file_;

 private:
  void* library_;
};

class Scr final : public Peer {
 public:
  explicit Scr(const PeerSetup& setup) : Peer(setup, "libscr.so") {
    for (const std::string& setting :
         {"SCR_PREFIX=" + setup.destination, "SCR_CACHE_BASE=" + setup.device,
          "SCR_CNTL_BASE=" + setup.device, fmt::format("SCR_FLUSH={:d}", setup.drains),
          std::string("SCR_CACHE_BYPASS=0"), std::string("SCR_COPY_TYPE=SINGLE"),
          std::string("SCR_JOB_ID=1"), std::string("SCR_USER_NAME=bench")}) {
      const size_t equals = setting.find('=');
      ::setenv(setting.substr(0, equals).c_str(), setting.substr(equals + 1).c_str(), 1);
    }
    call("SCR_Init");
  }
  Scr(const Scr&) = delete;
  Scr& operator=(const Scr&) = delete;
  ~Scr() override { call("SCR_Finalize"); }

  void save(int version) override {
    constexpr int kCheckpointFlag = 1;
    const std::string name = std::to_string(version);
    file_ = fmt::format("{}/{}/rank{}", setup_.destination, name, my_rank());
    std::array<char, 1024> routed{};
    call("SCR_Start_output", name.c_str(), kCheckpointFlag);
    call("SCR_Route_file", file_.c_str(), routed.data());
    write_file(routed.data(), setup_.state, false);
    call("SCR_Complete_output", 1);
  }

  void await_drained() override { sync_file(); }
};

class Veloc final : public Peer {
 public:
  explicit Veloc(const PeerSetup& setup) : Peer(setup, "libveloc-client.so") {
    const std::string config = fmt::format("{}/veloc-{}.cfg", setup.device, my_rank());
    std::ofstream(config) << fmt::format(
        "scratch = {}\npersistent = {}\nmode = async\nthreaded = true\nec_interval = -1\n"
        "max_parallelism = 8\npersistent_interval = {}\nscratch_versions = 1\n",
        setup.device, setup.destination, setup.drains ? 0 : -1);
    call("VELOC_Init", MPI_COMM_WORLD, config.c_str());
    call("VELOC_Mem_protect", 0, static_cast<void*>(setup.state.data()), setup.state.size(),
         size_t{1});
  }
  Veloc(const Veloc&) = delete;
  Veloc& operator=(const Veloc&) = delete;
  ~Veloc() override { call("VELOC_Finalize", 1); }

  void save(int version) override {
    file_ = fmt::format("{}/bench-{}-{}.dat", setup_.destination, my_rank(), version + 1);
    call("VELOC_Checkpoint", "bench", version + 1);
  }

  void await_drained() override {
    call("VELOC_Checkpoint_wait");
    sync_file();
  }
};

}  // namespace

std::unique_ptr<Subject> open_scr(const PeerSetup& setup) { return std::make_unique<Scr>(setup); }
std::unique_ptr<Subject> open_veloc(const PeerSetup& setup) {
  return std::make_unique<Veloc>(setup);
}

}  // namespace bench
