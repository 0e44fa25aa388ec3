#include "common/plan/checkpoint_keys.hpp"

#include "common/base/text.hpp"
#include "common/plan/paths.hpp"

namespace cistern {
namespace {

Status read_positive(const Settings& settings, const std::string& key, uint32_t& value) {
  const auto written = settings.find(key);
  if (!written) return kDone;
  TRY_LET(count, parse_count(*written));
  if (count == 0) return fail(EINVAL, "{}=0 is too few; use 1 or more", key);
  value = count;
  return kDone;
}

}  // namespace

std::optional<Protection> read_protection(const Settings& settings) {
  for (const Protection protection :
       {Protection::kNone, Protection::kMirror, Protection::kParity}) {
    if (settings.is("protection", to_string(protection))) return protection;
  }
  return std::nullopt;
}

Status check_destination(const CheckpointPolicy& policy) {
  if (policy.max_restarts == 0 || !policy.destination.in_object_store()) return kDone;
  return fail(EINVAL,
              "max_restarts= counts runs in files that a destination in S3 cannot have; leave it "
              "out, or use a directory");
}

Result<CheckpointPolicy> read_checkpoint_keys(const Settings& settings, const JobFacts& job,
                                              CheckpointPolicy policy) {
  if (const auto written = settings.find("destination")) {
    TRY_LET(destination, resolve_backing_path(*written, job));
    if (destination.in_object_store() && destination.has_final_slash())
      destination = parent_of(destination);
    policy.destination = destination;
  }
  TRY(read_positive(settings, "keep", policy.keep));
  TRY(read_positive(settings, "drain_every", policy.drain_every));
  if (lowercase(settings.find("max_restarts").value_or("")) == "off") {
    policy.max_restarts = 0;
  } else {
    TRY(read_positive(settings, "max_restarts", policy.max_restarts));
  }
  TRY(check_destination(policy));

  if (const auto protection = read_protection(settings)) policy.protection = protection;
  const auto interval = settings.find("interval");
  const auto mtbf = settings.find("mtbf");
  if (interval && mtbf) return fail(EINVAL, "interval= and mtbf= both say when to save; keep one");
  if (interval) {
    TRY_LET(seconds, parse_seconds(*interval));
    policy.interval_seconds = seconds;
  }
  if (mtbf) {
    TRY_LET(seconds, parse_seconds(*mtbf));
    policy.mtbf_seconds = seconds;
    policy.interval_seconds.reset();
  }
  return policy;
}

}  // namespace cistern
