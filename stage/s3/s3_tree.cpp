#include "stage/s3/s3_tree.hpp"

#include "stage/s3/lease.hpp"
#include "stage/s3/listing.hpp"
#include "stage/s3/objects.hpp"
#include "stage/s3/reader.hpp"
#include "stage/s3/uploads.hpp"

namespace cistern::stage::s3 {
namespace {

Error unsupported(const char* what, const std::string& path) {
  return fail(ENOTSUP, "S3 has no {}, which {} needs", what, quote(path));
}

class S3Tree final : public Tree {
 public:
  explicit S3Tree(Setup setup) : client_(std::move(setup)), uploads_(client_) {}

  /// Where a path is both an object and a prefix, it is the object.
  Async<Info> stat(const std::string& path, Links /*links*/) override {
    const auto object = co_await find_object(client_, path);
    if (object) co_return info_of(*object);
    // Rights are often given for "dir/*", which leaves "dir" itself forbidden.
    if (object.code() != ENOENT && object.code() != EACCES) co_return object.error();
    const auto filled = co_await has_keys(client_, path);
    if (filled && (*filled || is_bucket(path))) co_return directory_info(client_);
    co_return filled || object.code() == EACCES ? object.error() : filled.error();
  }

  Async<std::vector<std::string>> list(const std::string& directory) override {
    const auto listing = open_listing(client_, directory, Detail::kNames);
    std::vector<std::string> names;
    for (;;) {
      CO_TRY_LET(page, co_await listing->next());
      if (page.empty()) break;
      for (Entry& entry : page) names.push_back(std::move(entry.name));
    }
    std::ranges::sort(names);
    co_return names;
  }

  Async<std::unique_ptr<Listing>> scan(const std::string& directory) override {
    co_return open_listing(client_, directory, Detail::kAttributes);
  }

  Async<std::unique_ptr<File>> open(const std::string& path, OpenMode access) override {
    if (access != OpenMode::kRead) co_return unsupported("writes in place", path);
    CO_TRY_LET(headers, co_await find_object(client_, path));
    const Info info = info_of(headers);
    co_return open_object(client_, path, info, info.size);
  }

  Async<std::unique_ptr<File>> open_part(const Copy& copy, Range range) override {
    co_return open_object(client_, copy.source, copy.info, range.end);
  }

  Task<> load(std::span<Payload> payloads) override {
    std::vector<Task<>> tasks;
    for (Payload& payload : payloads) tasks.push_back(load_object(client_, payload));
    co_await client_.side_by_side(std::move(tasks));
  }

  Receiver& receiver() override { return uploads_; }

  /// There is nothing to make, but keys under an object's own could not be staged in again.
  Async<> make_directory(const std::string& path) override {
    const std::string bare = path.ends_with('/') ? parent_of(path) : path;
    const auto object = co_await find_object(client_, bare);
    if (object && info_of(*object).size > 0) co_return fail(ENOTDIR).within(quote(bare));
    co_return object.code() == ENOENT || object.code() == EACCES ? kDone : status_of(object);
  }

  /// It comes when a directory has all its files. One that has none gets a marker.
  Async<> stamp(const std::string& path, const Info& info) override {
    if (info.kind != Kind::kDirectory) co_return unsupported("changes in place", path);
    if (is_bucket(path)) co_return kDone;
    const auto filled = co_await has_keys(client_, path);
    if (filled ? *filled : filled.code() == EACCES) co_return kDone;
    CO_TRY(filled);
    const std::string marker = join_path(path, "");
    const Fields none;
    co_return co_await put_object(client_, marker, ByteView(), none);
  }

  /// With a final slash it removes a directory's marker.
  Async<> remove(const std::string& path) override {
    const auto entry = leases_.extract(path);
    if (!entry.empty()) co_return co_await entry.mapped()->release();
    CO_TRY(co_await uploads_.abort_recorded(path));
    co_return co_await remove_object(client_, path);
  }

  Async<> sync_directory(const std::string& /*path*/) override { co_return kDone; }

  Async<std::unique_ptr<File>> lock(const std::string& path) override {
    const auto lease = std::make_shared<Lease>(client_, path);
    auto file = co_await lease->take();
    if (file) leases_[path] = lease;
    co_return std::move(file);
  }

  Async<std::string> read_symlink(const std::string& path) override {
    co_return unsupported("links", path);
  }
  Async<> make_symlink(const std::string& /*target*/, const std::string& path) override {
    co_return unsupported("links", path);
  }
  Async<> link(const std::string& /*existing*/, const std::string& path) override {
    co_return unsupported("links", path);
  }
  Async<> rename(const std::string& from, const std::string& /*to*/) override {
    co_return unsupported("renames", from);
  }

 private:
  static bool is_bucket(const std::string& path) {
    return object_at(join_path(path, "")).key.empty();
  }

  Client client_;
  Uploads uploads_;
  std::map<std::string, std::shared_ptr<Lease>> leases_;
};

}  // namespace

std::unique_ptr<Tree> make_tree(Setup setup) { return std::make_unique<S3Tree>(std::move(setup)); }

}  // namespace cistern::stage::s3
