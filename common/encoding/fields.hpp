// Visits the fields of a plain struct, for the two encodings. Boost.PFR does this, but Debian 12's
// own Boost is too old to have it.
#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <cstddef>
#include <cstdlib>
#include <type_traits>
#include <utility>

namespace cistern {
namespace detail {

#define CISTERN_FIELDS_LIMIT 33

/// Initialises a field of any type, in an expression that is never evaluated.
template <size_t>
struct AnyField {
  template <class T>
  operator T() const&& {  // NOLINT(google-explicit-constructor)
    std::abort();
  }
};

/// Downwards, since too few initialisers fail too if a field has no default.
template <class T, size_t... kIndices>
consteval size_t count_fields(std::index_sequence<kIndices...> /*indices*/) {
  constexpr size_t kCount = sizeof...(kIndices);
  if constexpr (kCount == 0 || requires { T{AnyField<kIndices>{}...}; }) {
    return kCount;
  } else {
    return count_fields<T>(std::make_index_sequence<kCount - 1>{});
  }
}

template <class Attachment, class... Fields>
void visit_all(Attachment& visit, Fields&... fields) {
  (visit(fields), ...);
}

}  // namespace detail

template <class T>
inline constexpr size_t kFieldCount =
    detail::count_fields<T>(std::make_index_sequence<CISTERN_FIELDS_LIMIT - 1>{});

/// Calls `visit` with each field, in order. A struct with more than 32 does not compile.
template <class T, class Attachment>
void for_each_field([[maybe_unused]] T& record, [[maybe_unused]] Attachment visit) {
  using Record = std::remove_const_t<T>;
  static_assert(std::is_aggregate_v<Record> &&
                (kFieldCount<Record> > 0 || std::is_empty_v<Record>));
#define CISTERN_VISIT_FIELDS(unused, count, data)                 \
  if constexpr (kFieldCount<Record> == (count)) {                 \
    auto& [BOOST_PP_ENUM_PARAMS(count, field)] = record;          \
    detail::visit_all(visit, BOOST_PP_ENUM_PARAMS(count, field)); \
  }
  BOOST_PP_REPEAT_FROM_TO(1, CISTERN_FIELDS_LIMIT, CISTERN_VISIT_FIELDS, ~)
#undef CISTERN_VISIT_FIELDS
#undef CISTERN_FIELDS_LIMIT
}

}  // namespace cistern
