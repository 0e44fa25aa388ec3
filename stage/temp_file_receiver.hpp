// The receiver of a tree that can rename: a file is written under a temporary name, and synced.
// No such name is used twice.
#pragma once

#include "stage/file_system.hpp"
#include "stage/receiver.hpp"

namespace cistern::stage {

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
  Task<> remember(const Copy& copy, const TempFile& temp_file, uint32_t index) override;
  Async<> publish(const Copy& copy, const TempFile& temp_file, const CopyOptions& options) override;
  Task<> abandon(const Copy& copy, const TempFile& temp_file) override;
  Task<> sweep(const Location& directory, const CopyOptions& options) override;

 protected:
  /// Gives a draft its source's attributes.
  virtual Async<> stamp(const Copy& copy, const Location& temp_file);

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
