// The receiver of a tree that can rename: a file is written under a temporary name, and synced.
// No such name is used twice.
#pragma once

#include "stage/receiver.hpp"

namespace cistern::stage {

class TempFileReceiver : public Receiver {
 public:
  explicit TempFileReceiver(Tree& tree) : tree_(tree) {}

  Task<> store(std::span<Payload> payloads, const CopyOptions& options) override;
  Async<> store_symlink(const Copy& copy, const std::string& target,
                        const CopyOptions& options) override;
  Async<> store_link(const Copy& copy, const std::string& existing,
                     const CopyOptions& options) override;

  Async<TempFile> begin(const Copy& copy, const CopyOptions& options) override;
  Async<std::string> fill(const Copy& copy, const FilePart& part, File& source) override;
  Task<> remember(const Copy& copy, const TempFile& temp_file, uint32_t index) override;
  Async<> publish(const Copy& copy, const TempFile& temp_file, const CopyOptions& options) override;
  Task<> abandon(const Copy& copy, const TempFile& temp_file) override;
  Task<> sweep(const std::string& directory, const CopyOptions& options) override;

 protected:
  /// Gives a draft its source's attributes.
  virtual Async<> stamp(const Copy& copy, const std::string& temp_file);

 private:
  Async<std::unique_ptr<File>> write_temp_file(const Payload& payload,
                                               const std::string& temp_file);
  Task<std::vector<std::string>> find_temp_files(const std::string& directory,
                                                 const std::string& prefix);
  Task<bool> resume(const Copy& copy, TempFile& temp_file, const CopyOptions& options);
  Async<> read_part_records(const Copy& copy, const std::string& earlier, TempFile& temp_file);
  Async<> check_parts(const Copy& copy, const TempFile& temp_file);
  Async<> finish(const Copy& copy, const std::string& temp_file, const CopyOptions& options);

  Tree& tree_;
};

}  // namespace cistern::stage
