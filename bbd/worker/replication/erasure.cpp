#include "bbd/worker/replication/erasure.hpp"

#include <isa-l/erasure_code.h>

#include <algorithm>

#include "common/base/result.hpp"

namespace cistern::replication {

Solver::Solver(std::vector<uint32_t> sources, uint32_t wanted) : sources_(std::move(sources)) {
  using Matrix = std::vector<unsigned char>;
  constexpr size_t kTableBytes = 32;
  const size_t width = sources_.size();
  const size_t height = std::max(wanted, std::ranges::max(sources_)) + 1;
  Matrix generator(height * width);
  gf_gen_cauchy1_matrix(generator.data(), static_cast<int>(height), static_cast<int>(width));

  Matrix rows;
  for (const uint32_t unit : sources_) {
    const auto row = std::span(generator).subspan(unit * width, width);
    rows.insert(rows.end(), row.begin(), row.end());
  }
  Matrix inverse(width * width);
  invariant(gf_invert_matrix(rows.data(), inverse.data(), static_cast<int>(width)) == 0,
            "any rows of a Cauchy generator are independent");

  Matrix weights(width);
  for (size_t source = 0; source < width; ++source) {
    for (size_t data = 0; data < width; ++data) {
      weights[source] ^=
          gf_mul(generator[(wanted * width) + data], inverse[(data * width) + source]);
    }
  }
  tables_.resize(width * kTableBytes);
  ec_init_tables(static_cast<int>(width), 1, weights.data(), tables_.data());
}

void Solver::add(uint32_t source, ByteView bytes, ByteSpan sum) const {
  const auto position = std::ranges::find(sources_, source);
  invariant(position != sources_.end() && bytes.size() <= sum.size(),
            "a source is a part of its sum");
  // ISA-L changes neither the tables nor the data, but does not declare them const.
  auto* tables = const_cast<unsigned char*>(tables_.data());
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  auto* target = reinterpret_cast<unsigned char*>(sum.data());
  ec_encode_data_update(static_cast<int>(bytes.size()), static_cast<int>(sources_.size()), 1,
                        static_cast<int>(position - sources_.begin()), tables, data, &target);
}

}  // namespace cistern::replication
