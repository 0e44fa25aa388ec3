// The Receiver for any tree that can rename. It writes each file under a temporary name in the
// destination's directory, syncs it if it is on backing storage, and renames it. No temporary name
// is used twice.
//
// A large file is copied in parts, of 32 MiB by default. In a resumable copy to backing storage,
// each synced part is recorded in the temporary file, after the data, so a retry can skip it.
#pragma once

#include "stage/file_system.hpp"
#include "stage/receiver.hpp"

namespace cistern::stage {

/// The buffer's tree and the POSIX tree each own one, of a subclass that stores batches faster.
class TempFileReceiver : public Receiver {
 public:
  explicit TempFileReceiver(FileSystem& tree) : tree_(tree) {}

  Task<> store(std::span<Payload> payloads, const CopyOptions& options) override;
  Async<> store_symlink(const Copy& copy, const std::string& target,
                        const CopyOptions& options) override;
  Async<> store_link(const Copy& copy, const Location& existing,
                     const CopyOptions& options) override;

  Async<TempFile> begin(const Copy& copy, const CopyOptions& options) override;
  Async<std::string> fill(const Copy& copy, const FilePart& part, File& source) override;
  Task<> record_part(const Copy& copy, const TempFile& temp_file, uint32_t index) override;
  Async<> publish(const Copy& copy, const TempFile& temp_file, const CopyOptions& options) override;
  Task<> abandon(const Copy& copy, const TempFile& temp_file) override;
  Task<> sweep(const Location& directory, const CopyOptions& options) override;

 protected:
  /// Gives a temporary file its source's attributes, and records the source as its origin.
  virtual Async<> set_attributes(const Copy& copy, const Location& temp_file);

 private:
  Async<std::unique_ptr<File>> write_temp_file(const Payload& payload, const Location& temp_file);
  Task<std::vector<Location>> find_temp_files(const Location& directory, const std::string& prefix);
  Task<bool> resume(const Copy& copy, TempFile& temp_file, const CopyOptions& options);
  Async<> read_part_records(const Copy& copy, const Location& earlier, TempFile& temp_file);
  Async<> check_parts(const Copy& copy, const TempFile& temp_file);
  Async<> finish(const Copy& copy, const Location& temp_file, const CopyOptions& options);

  FileSystem& tree_;
};

}  // namespace cistern::stage
