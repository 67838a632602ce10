// Views of arrays, and the arena from which the core's arrays are cut.
//
// Python allocates all memory, and the core only divides it up. So the core throws nothing, frees
// nothing, and needs no C++ runtime library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

namespace krkgpu {

using Index = std::int64_t;

#ifdef KRKGPU_CHECK_BOUNDS
constexpr bool CHECKS_BOUNDS = true;
#else
constexpr bool CHECKS_BOUNDS = false;
#endif

// In a checked build, stop the process unless the condition holds.
inline void expect(bool condition) {
    if (CHECKS_BOUNDS && !condition) {
        __builtin_trap();
    }
}

constexpr Index divide_up(Index count, Index step) {
    return (count + step - 1) / step;
}

constexpr Index round_up(Index count, Index step) {
    return divide_up(count, step) * step;
}

// The part of C++20's std::span that the core needs. Python fills in the same two fields.
template <class T>
class Span {
public:
    Span() = default;  // As with a pointer, `Span s;` is unset and `Span{}` is empty.
    Span(T* data, Index size) : data_(data), size_(size) {}

    template <class Mutable, class = std::enable_if_t<std::is_same_v<const Mutable, T>>>
    Span(Span<Mutable> other) : data_(other.begin()), size_(other.size()) {}

    template <class Element, std::size_t SIZE>
    Span(std::array<Element, SIZE>& array) : data_(array.data()), size_(SIZE) {}

    Index size() const { return size_; }
    bool empty() const { return size_ == 0; }
    T* begin() const { return data_; }
    T* end() const { return data_ + size_; }

    T& operator[](Index k) const {
        expect(0 <= k && k < size_);
        return data_[k];
    }

    Span part(Index start, Index count) const {
        expect(0 <= start && 0 <= count && start + count <= size_);
        return {data_ + start, count};
    }

    Span first(Index count) const { return part(0, count); }
    Span last(Index count) const { return part(size_ - count, count); }
    Span from(Index start) const { return part(start, size_ - start); }

private:
    T* data_;
    Index size_;
};

// A short list on the stack.
template <class T, Index CAPACITY>
class List {
public:
    Index size() const { return size_; }
    bool empty() const { return size_ == 0; }
    bool full() const { return size_ == CAPACITY; }
    void clear() { size_ = 0; }
    void add(const T& item) { Span<T>{items_}[size_++] = item; }

    const T* begin() const { return items_.data(); }
    const T* end() const { return items_.data() + size_; }
    Span<const T> span() const { return {begin(), size_}; }
    const T& operator[](Index k) const { return span()[k]; }

private:
    std::array<T, CAPACITY> items_;  // Setting them all would take longer than most uses do.
    Index size_ = 0;
};

// Cuts arrays from one block of memory. An arena without memory only counts the bytes, so running a
// constructor on one tells how large the block has to be.
class Arena {
public:
    Arena() = default;
    explicit Arena(Span<std::byte> memory) : memory_(memory) {}

    Index bytes_needed() const { return used_ + CACHE_LINE; }

    // Return an array whose values are not set, and whose pages are therefore not touched.
    template <class T>
    Span<T> take_unset(Index count) {
        static_assert(std::is_trivially_destructible_v<T>);
        const Index start = used_;
        const Index bytes = round_up(count * Index{sizeof(T)}, CACHE_LINE);
        used_ += bytes;
        if (memory_.empty()) {
            return {};
        }
        const auto address = reinterpret_cast<std::uintptr_t>(memory_.begin());
        const auto to_next_line = static_cast<Index>(-address % CACHE_LINE);
        return {reinterpret_cast<T*>(memory_.part(to_next_line + start, bytes).begin()), count};
    }

    // Return an array of zeros, or of T's default.
    template <class T>
    Span<T> take(Index count) {
        const Span<T> array = take_unset<T>(count);
        for (T& element : array) {
            new (&element) T();
        }
        return array;
    }

private:
    static constexpr Index CACHE_LINE = 64;

    Span<std::byte> memory_{};
    Index used_ = 0;
};

}  // namespace krkgpu
