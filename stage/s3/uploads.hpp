// The Receiver for S3. A small file is sent in one request, and a large one as a multipart upload.
//
// S3 does not say which job an upload belongs to, or what its source is. So while one is under way,
// a small object beside its destination says that. This is the upload's *record*, whose name only
// this buffer uses. A retry finds the upload by it.
#pragma once

#include "stage/receiver.hpp"
#include "stage/s3/multipart.hpp"

namespace cistern::stage::s3 {

/// The S3 tree owns one. receiver.hpp says what each call requires. What fill() returns for a part
/// is its ETag.
class Uploads final : public Receiver {
 public:
  explicit Uploads(Client& client) : client_(client) {}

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

  /// If `path` is an upload's record, aborts the upload that it names.
  Async<> abort_recorded(const Location& path);

 private:
  Task<> store_one(Payload& payload, const CopyOptions& options);
  Async<> replace(const Payload& payload, const CopyOptions& options);
  Async<> put(const Payload& payload, const Fields& conditions);
  Async<bool> resume(const Copy& copy, const CopyOptions& options, TempFile& temp_file);
  Async<> complete(const Copy& copy, const TempFile& temp_file, const CopyOptions& options,
                   const Fields& conditions);

  Client& client_;
};

}  // namespace cistern::stage::s3
