#include "stage/s3/s3_tree.hpp"

#include "stage/s3/lease.hpp"
#include "stage/s3/listing.hpp"
#include "stage/s3/objects.hpp"
#include "stage/s3/reader.hpp"
#include "stage/s3/uploads.hpp"

namespace cistern::stage::s3 {
namespace {

class S3Tree final : public ObjectStore {
 public:
  explicit S3Tree(Setup setup) : client_(std::move(setup)), uploads_(client_) {}

  /// Where a path is both an object and a prefix, it is the object.
  Async<Info> stat(const Location& path, Links /*links*/) override {
    const auto object = co_await find_object(client_, path);
    if (object) co_return info_of(*object);
    // Rights are often given for "dir/*", which leaves "dir" itself forbidden.
    if (object.code() != ENOENT && object.code() != EACCES) co_return object.error();
    const auto filled = co_await has_keys(client_, path);
    if (filled && (*filled || is_bucket(path))) co_return directory_info(client_);
    co_return filled || object.code() == EACCES ? object.error() : filled.error();
  }

  Async<std::vector<std::string>> list(const Location& directory) override {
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

  Async<std::unique_ptr<Listing>> scan(const Location& directory) override {
    co_return open_listing(client_, directory, Detail::kAttributes);
  }

  Async<std::unique_ptr<File>> open_to_read(const Location& path) override {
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
    co_await client_.run_concurrently(std::move(tasks));
  }

  Receiver& receiver() override { return uploads_; }

  /// There is nothing to make. It only refuses a path that is an object, since keys under that
  /// could not be staged in again.
  Async<bool> make_directories(const Location& path, const Info& /*like*/) override {
    const Location bare = path.has_final_slash() ? parent_of(path) : path;
    const auto object = co_await find_object(client_, bare);
    if (object && info_of(*object).size > 0) co_return fail(ENOTDIR).within(quote(bare));
    if (object.code() != ENOENT && object.code() != EACCES) CO_TRY(object);
    co_return true;
  }

  /// Gives an empty directory a marker object. It is called once a directory has all its files.
  Async<> set_directory_attributes(const Location& path, const Info& /*info*/) override {
    if (is_bucket(path)) co_return kDone;
    const auto filled = co_await has_keys(client_, path);
    if (filled ? *filled : filled.code() == EACCES) co_return kDone;
    CO_TRY(filled);
    const Location marker = join_path(path, "");
    const Fields none;
    co_return co_await put_object(client_, marker, ByteView(), none);
  }

  /// With a final slash it removes a directory's marker.
  Async<> remove(const Location& path) override {
    const auto entry = leases_.extract(path);
    if (!entry.empty()) co_return co_await entry.mapped()->release();
    CO_TRY(co_await uploads_.abort_recorded(path));
    co_return co_await remove_object(client_, path);
  }

  Async<> sync_directory(const Location& /*path*/) override { co_return kDone; }

  Async<std::unique_ptr<File>> lock(const Location& path) override {
    const auto lease = std::make_shared<Lease>(client_, path);
    auto file = co_await lease->take();
    if (file) leases_[path] = lease;
    co_return std::move(file);
  }

 private:
  static bool is_bucket(const Location& path) { return object_at(join_path(path, "")).key.empty(); }

  Client client_;
  Uploads uploads_;
  std::map<Location, std::shared_ptr<Lease>> leases_;
};

}  // namespace

std::unique_ptr<ObjectStore> make_tree(Setup setup) {
  return std::make_unique<S3Tree>(std::move(setup));
}

}  // namespace cistern::stage::s3
