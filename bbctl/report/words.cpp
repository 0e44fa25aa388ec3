#include "bbctl/report/words.hpp"

#include "common/base/text.hpp"

namespace cistern::report {
namespace {

constexpr std::array<CauseWords, kCauses> kCauseWords{{
    {"small_reads", "small reads",
     "use `#BB dataset` for input that does not change, or read in larger pieces"},
    {"large_reads", "large reads",
     "read ahead in a thread of its own, or spread the data over more nodes"},
    {"remote_reads", "reads from other nodes",
     "read on the node that wrote, or use `#BB dataset`, which keeps a copy on each node"},
    {"dataset_reads", "reads of datasets and read-only buffers",
     "read ahead with more loader processes, or leave the nodes more memory to cache in"},
    {"backing_reads", "reads from backing storage",
     "bring the input in first, with `mode=wait` or `bbctl dataset warm`, or give a cache more "
     "capacity"},
    {"small_writes", "small writes", "gather them into writes of 1 MiB or more"},
    {"large_writes", "large writes",
     "write from more nodes or in a thread of its own, or save restart files with libckpt"},
    {"syncs", "fsync",
     "sync less often: what a job has written is staged out whether or not it was synced"},
    {"metadata", "opening, naming and listing files",
     "use `#BB dataset` for input that does not change, and write fewer, larger files"},
    {"saves", "checkpoint saves",
     "save less often, as `ckpt_should_save` advises, or copy behind the job with "
     "`ckpt_save_deferred`"},
    {"restores", "checkpoint restores",
     "run for longer after each restore, or restore on more nodes"},
    {"transfers", "waits for drains and transfers",
     "wait for `CKPT_PROTECTED` and not `CKPT_DRAINED`, and start transfers earlier; a drain goes "
     "on after the job"},
}};

}  // namespace

const CauseWords& words_for(Cause cause) { return kCauseWords.at(raw(cause)); }

double seconds_of(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / kSecondNs; }

std::string format_duration(int64_t nanoseconds) {
  const double seconds = seconds_of(nanoseconds);
  if (nanoseconds == 0) return "0 s";
  if (seconds < 0.9995e-3) return fmt::format("{:.3g} us", seconds * 1e6);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.3g} s", seconds);
  if (seconds < 7200) return fmt::format("{:.3g} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string format_share(double share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return fmt::format("{:.{}f}%", share * 100, share > 0 && share < 0.0995 ? 1 : 0);
}

std::string format_moment(const Analysis& analysis, int64_t moment_ns) {
  const int64_t hundredths =
      std::max<int64_t>(moment_ns - analysis.run.timestamps.admitted_ns, 0) / (kSecondNs / 100);
  return fmt::format("{}:{:02}:{:02}.{:02}", hundredths / 360'000, hundredths / 6000 % 60,
                     hundredths / 100 % 60, hundredths % 100);
}

std::vector<std::string> describe_gaps(const Analysis& analysis) {
  constexpr std::array kReasons{"its worker was restarted", "it was lost",
                                "its worker's last figures never came"};
  std::vector<std::string> sentences;
  sentences.reserve(analysis.gaps.size());
  for (const Gap& gap : analysis.gaps) {
    sentences.push_back(fmt::format("Nothing is known of {} from {} to {}: {}.",
                                    printable(gap.node), format_moment(analysis, gap.from_ns),
                                    format_moment(analysis, gap.to_ns), kReasons.at(raw(gap.why))));
  }
  return sentences;
}

}  // namespace cistern::report
