// A node's device, kept in memory. A test can make it fail, read and damage its files, and cut its
// power, which loses what was not synced.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <random>

#include "bbd/worker/store/disk.hpp"

namespace cistern::fakes {

/// FakeBuffer and the simulator have one for each node. It outlasts the node's workers.
class FakeDisk final : public store::Disk {
 public:
  /// The bytes of one file.
  struct Contents {
    /// What a read returns. Change this to corrupt the file.
    Bytes now;
    /// What the file had at its last sync, and so has again after lose_power().
    Bytes synced;
  };

  /// While one of these is not zero, every write, read or sync of a file fails with that errno.
  int write_error = 0;
  int read_error = 0;
  int sync_error = 0;
  /// What free_bytes() reports. It does not limit writes: for that, set `write_error` to ENOSPC.
  uint64_t room = UINT64_MAX;
  /// The files, by name. A member's own segments are "segment-...", and the replicas that it holds
  /// for member N are "copy-N-segment-...".
  std::map<std::string, std::shared_ptr<Contents>> files;
  /// If set, called with the bytes by which a write has made a file longer. It may damage them.
  std::function<void(const std::string& name, ByteSpan added)> on_growth;

  /// Reverts the names to the disk's last sync(), and each file's bytes to that file's last sync.
  void lose_power() {
    files = synced_names_;
    for (auto& entry : files) entry.second->now = entry.second->synced;
  }

  /// Like lose_power(), but a random part of what was not synced survives, in sectors of 512 bytes.
  void lose_power(std::mt19937& random) {
    constexpr size_t kSectorBytes = 512;
    if (random() % 2 == 0) sync_names();
    for (auto& entry : synced_names_) {
      const Bytes& now = entry.second->now;
      Bytes& synced = entry.second->synced;
      const auto kept_in_four = random() % 5;
      if (random() % 2 == 0) synced.resize(now.size());
      for (size_t at = 0; at < std::min(now.size(), synced.size()); at += kSectorBytes) {
        if (random() % 4 >= kept_in_four) continue;
        const size_t length = std::min({kSectorBytes, now.size() - at, synced.size() - at});
        copy_bytes(ByteView(now).subspan(at, length), ByteSpan(synced).subspan(at));
      }
    }
    lose_power();
  }

  /// Returns the member's own segment files, in the order of their names.
  [[nodiscard]] std::vector<Contents*> segments() const { return named("segment-"); }
  /// Returns the files whose names begin with `prefix`, in the order of their names.
  [[nodiscard]] std::vector<Contents*> named(std::string_view prefix) const {
    std::vector<Contents*> found;
    for (const auto& [name, contents] : files) {
      if (name.starts_with(prefix)) found.push_back(contents.get());
    }
    return found;
  }

  Result<std::unique_ptr<store::DiskFile>> open(const std::string& name,
                                                store::IfAbsent absent) override {
    if (!files.contains(name)) {
      if (absent == store::IfAbsent::kFail) return fail(ENOENT);
      files[name] = std::make_shared<Contents>();
    }
    return std::unique_ptr<store::DiskFile>(std::make_unique<File>(*this, name, files[name]));
  }

  /// Returns a descriptor of a copy of the file, which does not see later writes.
  Result<Fd> open_descriptor(const std::string& name) override {
    TRY_LET(copy, open_memory("segment"));
    TRY(write_at(copy.get(), 0, files.at(name)->now));
    return std::move(copy);
  }

  Result<std::vector<std::string>> list() override {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const auto& entry : files) names.push_back(entry.first);
    return names;
  }

  Status rename(const std::string& from, const std::string& to) override {
    if (!files.contains(from)) return fail(ENOENT);
    files[to] = files.at(from);
    return remove(from);
  }

  Status remove(const std::string& name) override {
    return files.erase(name) == 1 ? Status(kDone) : fail(ENOENT);
  }

  Status sync() override {
    sync_names();
    return kDone;
  }

  Result<uint64_t> free_bytes() override { return room; }

 private:
  void sync_names() { synced_names_ = files; }

  class File final : public store::DiskFile {
   public:
    File(FakeDisk& disk, std::string name, std::shared_ptr<Contents> contents)
        : disk_(disk), name_(std::move(name)), contents_(std::move(contents)) {}

    Result<size_t> read(uint64_t offset, ByteSpan into) override {
      if (disk_.read_error != 0) return fail(disk_.read_error);
      const ByteSpan there = range(offset, into.size());
      copy_bytes(there, into);
      return there.size();
    }
    Status write(uint64_t offset, ByteView bytes) override {
      if (disk_.write_error != 0) return fail(disk_.write_error);
      const uint64_t end = std::max(contents_->now.size(), offset);
      contents_->now.resize(std::max(end, offset + bytes.size()));
      copy_bytes(bytes, range(offset, bytes.size()));
      if (disk_.on_growth && end < contents_->now.size())
        disk_.on_growth(name_, range(end, bytes.size()));
      return kDone;
    }
    Status punch(uint64_t offset, uint64_t length) override {
      const ByteSpan hole = range(offset, length);
      if (!hole.empty()) std::memset(hole.data(), 0, hole.size());
      return kDone;
    }
    Status truncate(uint64_t length) override {
      contents_->now.resize(length);
      return kDone;
    }
    void write_behind() override {}
    Status sync() override {
      if (disk_.sync_error != 0) return fail(disk_.sync_error);
      contents_->synced = contents_->now;
      return kDone;
    }

   private:
    ByteSpan range(uint64_t offset, uint64_t length) {
      const ByteSpan rest =
          ByteSpan(contents_->now).subspan(std::min(offset, contents_->now.size()));
      return rest.first(std::min(length, rest.size()));
    }

    FakeDisk& disk_;
    std::string name_;
    std::shared_ptr<Contents> contents_;
  };

  std::map<std::string, std::shared_ptr<Contents>> synced_names_;
};

}  // namespace cistern::fakes
