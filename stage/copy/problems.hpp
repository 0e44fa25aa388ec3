// Collects the errors and warnings of one transfer. It keeps the first 200 errors and 10 warnings
// and only counts the rest, so its size is bounded however much goes wrong.
#pragma once

#include "common/base/text.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern::stage {

class Problems {
 public:
  /// `inward` is true for a copy into the buffer, which stops at its first failure. A copy out of
  /// the buffer saves all that it can.
  explicit Problems(bool inward) : inward_(inward) {}

  /// Records `status` if it is an error.
  void note(const Status& status) {
    if (!status && ++failure_count_ <= (inward_ ? 1 : kMaxFailures))
      failures_.push_back(status.error().message);
  }
  void warn(std::string warning) {
    if (++warning_count_ <= kMaxWarnings) warnings_.push_back(std::move(warning));
  }

  [[nodiscard]] bool has_failed() const { return failure_count_ > 0; }
  /// True if the transfer should copy nothing more.
  [[nodiscard]] bool has_given_up() const { return inward_ && has_failed(); }

  [[nodiscard]] Outcome outcome() const {
    return {join(with_rest(failures_, failure_count_), "\n"), with_rest(warnings_, warning_count_)};
  }

 private:
  static constexpr size_t kMaxWarnings = 10;
  static constexpr size_t kMaxFailures = 200;

  static std::vector<std::string> with_rest(std::vector<std::string> lines, size_t count) {
    if (count > lines.size()) lines.push_back(fmt::format("and {} more", count - lines.size()));
    return lines;
  }

  bool inward_;
  size_t failure_count_ = 0;
  size_t warning_count_ = 0;
  std::vector<std::string> failures_;
  std::vector<std::string> warnings_;
};

}  // namespace cistern::stage
