#include "bbd/worker/store/disk.hpp"

namespace cistern::store {
namespace {

class ReplicaDisk final : public Disk {
 public:
  ReplicaDisk(Disk& whole, NodeId primary)
      : whole_(whole), prefix_(fmt::format("copy-{}-", raw(primary))) {}

  Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) override {
    return whole_.open(prefix_ + name, absent);
  }
  Result<Fd> open_descriptor(const std::string& name) override {
    return whole_.open_descriptor(prefix_ + name);
  }
  Result<std::vector<std::string>> list() override {
    TRY_LET(all, whole_.list());
    std::vector<std::string> names;
    for (const std::string& name : all) {
      if (name.starts_with(prefix_)) names.push_back(name.substr(prefix_.size()));
    }
    return names;
  }
  Status rename(const std::string& from, const std::string& to) override {
    return whole_.rename(whole_name(from), whole_name(to));
  }
  Status remove(const std::string& name) override { return whole_.remove(prefix_ + name); }
  Status sync() override { return whole_.sync(); }
  Result<uint64_t> free_bytes() override { return whole_.free_bytes(); }

 private:
  [[nodiscard]] std::string whole_name(const std::string& name) const {
    return name.starts_with(kRecycledPrefix) ? name : prefix_ + name;
  }

  Disk& whole_;
  std::string prefix_;
};

}  // namespace

std::unique_ptr<Disk> replica_disk(Disk& whole, NodeId primary) {
  return std::make_unique<ReplicaDisk>(whole, primary);
}

}  // namespace cistern::store
