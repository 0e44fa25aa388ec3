#include "stage/s3/listing.hpp"

#include <climits>

#include "stage/copy/work_item.hpp"
#include "stage/s3/objects.hpp"

namespace cistern::stage::s3 {
namespace {

/// A key or a common prefix, after the directory's own prefix.
struct Listed {
  std::string rest;
  uint64_t size = 0;
  uint64_t version = 0;
};

class Pages {
 public:
  Pages(Client& client, const Location& directory, uint32_t keys_per_page)
      : client_(client),
        prefix_(object_at(join_path(directory, "")).key),
        request_{.method = "GET",
                 .verb = "list",
                 .path = directory,
                 .query = {{"delimiter", "/"},
                           {"encoding-type", "url"},  // XML cannot hold most control characters.
                           {"list-type", "2"},
                           {"max-keys", std::to_string(keys_per_page)},
                           {"prefix", prefix_}},
                 .result_root = "ListBucketResult",
                 .on_bucket = true} {}

  [[nodiscard]] bool has_ended() const { return ended_; }

  /// Returns the next page, sorted. It may be empty before the end.
  Async<std::vector<Listed>> next() {
    auto reply = co_await client_.call(request_);
    // An empty prefix does not give a 404, so this error is not about the keys.
    if (reply.code() == ENOENT) co_return Error{ENXIO, reply.error().message};
    CO_TRY(reply);
    co_return read(reply->document);
  }

 private:
  Result<std::vector<Listed>> read(Document& document) {
    ended_ = value_of(document.fields, "IsTruncated") != "true";
    const std::string token = value_of(document.fields, "NextContinuationToken");
    const std::string last = std::exchange(request_.query["continuation-token"], token);
    if (!ended_ && (token.empty() || token == last))
      return cannot(request_, fail(EPROTO, "the server does not say where its listing goes on"));
    const bool encoded = value_of(document.fields, "EncodingType") == "url";
    std::vector<Listed> page;
    for (const auto& [kind, name] : {std::pair("Contents", "Key"), {"CommonPrefixes", "Prefix"}}) {
      for (Fields& record : document.records[kind]) {
        const std::string key = encoded ? url_decoded(record[name]) : record[name];
        const size_t slash = key.find('/', prefix_.size());
        if (!key.starts_with(prefix_) || (slash != std::string::npos && slash + 1 < key.size()))
          return cannot(request_, fail(EPROTO, "the server lists {} as being in it", quote(key)));
        page.push_back(
            {key.substr(prefix_.size()), number_in(record["Size"]), version_of(record["ETag"])});
      }
    }
    std::ranges::sort(page, {}, &Listed::rest);
    return page;
  }

  Client& client_;
  std::string prefix_;
  Request request_;
  bool ended_ = false;
};

class PrefixListing final : public Listing {
 public:
  PrefixListing(Client& client, const Location& directory, Detail detail)
      : client_(client), directory_(directory), detail_(detail), pages_(client, directory, 1000) {}

  Async<std::vector<Entry>> next() override {
    std::vector<Entry> entries;
    while (entries.empty() && !pages_.has_ended()) {
      CO_TRY_LET(page, co_await pages_.next());
      for (const Listed& listed : page) take(listed, entries);
      while (pages_.has_ended() && !deferred_.empty()) emit_deferred(entries);
    }
    if (detail_ == Detail::kNames) co_return entries;
    // A small file's attributes come with its bytes. A large file's must be known before its copy.
    std::vector<Task<>> lookups;
    for (Entry& entry : entries) {
      if (entry.info && !is_small(*entry.info)) lookups.push_back(describe(entry));
    }
    co_await client_.run_concurrently(std::move(lookups));
    co_return entries;
  }

 private:
  /// Adds a key or a prefix to the page. "a/" sorts after "a", "a.txt" and "a-b", perhaps pages
  /// later. So a file is deferred until it is known whether its name is a prefix too.
  void take(const Listed& listed, std::vector<Entry>& entries) {
    while (!deferred_.empty() && listed.rest > deferred_.back().rest + "/") emit_deferred(entries);
    if (!listed.rest.ends_with('/')) {
      if (!listed.rest.empty() || listed.size > 0)
        deferred_.push_back(listed);  // Or it is a marker.
      return;
    }
    const std::string component = listed.rest.substr(0, listed.rest.size() - 1);
    Entry entry = entry_for(component, directory_info(client_));
    if (!deferred_.empty() && deferred_.back().rest == component) {
      // An empty object with that name is how some tools mark a directory.
      if (deferred_.back().size > 0) {
        entry.info = fail(EEXIST,
                          "{} is both an object and a prefix, which no file can be; stage each by "
                          "itself, the prefix with a final '/'",
                          quote(join_path(directory_, entry.name)));
      }
      deferred_.pop_back();
    }
    entries.push_back(std::move(entry));
  }

  void emit_deferred(std::vector<Entry>& entries) {
    const Listed& file = deferred_.back();
    entries.push_back(entry_for(
        file.rest,
        {.kind = Kind::kFile, .permissions = 0644, .size = file.size, .version = file.version}));
    deferred_.pop_back();
  }

  [[nodiscard]] Entry entry_for(const std::string& component, const Info& info) const {
    Entry entry{name_for_key(component), info};
    if (component.find('\0') != std::string::npos || entry.name.size() > NAME_MAX) {
      entry.info = fail(EINVAL,
                        "no file can be named as {} is, with a NUL or over {} bytes; stage it by "
                        "itself under another name",
                        quote(join_path(directory_, entry.name)), NAME_MAX);
    }
    return entry;
  }

  Task<> describe(Entry& entry) {
    const Location path = join_path(directory_, entry.name);
    const auto headers = co_await find_object(client_, path);
    entry.info = headers ? Result(info_of(*headers)) : headers.error();
  }

  Client& client_;
  Location directory_;
  Detail detail_;
  Pages pages_;
  /// The files that may yet turn out to be prefixes too. Each name starts with the one before it.
  std::vector<Listed> deferred_;
};

}  // namespace

std::unique_ptr<Listing> open_listing(Client& client, const Location& directory, Detail detail) {
  return std::make_unique<PrefixListing>(client, directory, detail);
}

Async<bool> has_keys(Client& client, const Location& directory) {
  for (Pages pages(client, directory, 2); !pages.has_ended();) {
    CO_TRY_LET(page, co_await pages.next());
    if (!page.empty()) co_return true;
  }
  co_return false;
}

Info directory_info(const Client& client) {
  return {
      .kind = Kind::kDirectory, .permissions = 0755, .mtime_ns = client.setup().clock.wall_ns()};
}

}  // namespace cistern::stage::s3
