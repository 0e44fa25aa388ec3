// The binary encoding of every message. Stored records use tagged.hpp, which lets them gain fields.
//
// A message is a plain struct, and its encoding is its fields in order: numbers little-endian,
// sequences after a 32-bit count, optionals and variants after a one-byte tag. Changing a struct
// therefore changes a format, and the version that guards that format must be raised with it.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/encoding/fields.hpp"

namespace cistern::wire {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Matches a class, such as Location, that both encodings write as the string that is its text().
template <class T>
concept Textual = requires(const T& value) {
  { T::parse(value.text()) } -> std::same_as<T>;
};

/// Builds a message by appending values. Most callers need only encode(), below.
class Writer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      put_raw(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (Textual<T>) {
      put(value.text());
    } else {
      for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }
  void put(const std::string& text) { put(bytes_of(text)); }
  void put(const Bytes& bytes) { put(ByteView(bytes)); }
  void put(ByteView bytes) {
    put(static_cast<uint32_t>(bytes.size()));
    put_raw(bytes);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class... Ts>
  void put(const std::variant<Ts...>& value) {
    put(static_cast<uint8_t>(value.index()));
    std::visit([this](const auto& alternative) { this->put(alternative); }, value);
  }
  template <class T>
  void put(const Result<T>& result) {
    put(static_cast<bool>(result));
    result ? put(*result) : put(result.error());
  }

  /// Appends bytes with no count before them.
  void put_raw(ByteView bytes);
  Bytes take() { return std::move(bytes_); }

 private:
  Bytes bytes_;
};

/// Reads values from untrusted bytes, and never past their end. After short or malformed input,
/// ok() stays false. A ByteView that is read points into the input.
class Reader {
 public:
  explicit Reader(ByteView bytes) : rest_(bytes) {}

  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      const ByteView bytes = get_raw(sizeof value);
      if (ok_) std::memcpy(&value, bytes.data(), sizeof value);
    } else if constexpr (Textual<T>) {
      value = T::parse(next<std::string>());
    } else {
      for_each_field(value, [this](auto& field) { this->get(field); });
    }
  }
  void get(bool& value) { value = next<uint8_t>() != 0; }
  void get(std::string& text) { text = text_of(next<ByteView>()); }
  void get(Bytes& bytes) { bytes = copy_of(next<ByteView>()); }
  void get(ByteView& bytes) { bytes = get_raw(next<uint32_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    const auto count = next<uint32_t>();
    if (count > rest_.size()) ok_ = false;
    for (uint32_t i = 0; ok_ && i < count; ++i) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  template <class... Ts>
  void get(std::variant<Ts...>& value) {
    const auto index = next<uint8_t>();
    if (index >= sizeof...(Ts)) ok_ = false;
    size_t candidate = 0;
    ((candidate++ == index ? get(value.template emplace<Ts>()) : void()), ...);
  }
  template <class T>
  void get(Result<T>& result) {
    result = next<bool>() ? Result<T>(next<T>()) : Result<T>(next<Error>());
  }

  /// Reads one value and returns it.
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  /// Reads `length` bytes that have no count before them.
  ByteView get_raw(size_t length);
  [[nodiscard]] bool ok() const { return ok_; }
  /// Returns the bytes that have not been read yet.
  [[nodiscard]] ByteView rest() const { return rest_; }

 private:
  ByteView rest_;
  bool ok_ = true;
};

template <class... Ts>
Bytes encode(const Ts&... values) {
  Writer writer;
  (writer.put(values), ...);
  return writer.take();
}

/// Decodes one T. EBADMSG if the bytes are malformed, or if some are left over.
template <class T>
Result<T> decode(ByteView bytes) {
  Reader reader(bytes);
  Result<T> value{T{}};
  reader.get(*value);
  if (!reader.ok() || !reader.rest().empty()) return fail(EBADMSG);
  return value;
}

}  // namespace cistern::wire
