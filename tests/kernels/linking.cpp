// As linking.c, for what C++ adds.
#include <algorithm>
#include <cstdint>
#include <iostream>

#define KERNEL(name) extern "C" uint64_t name(uint8_t *bytes, uint64_t size)

namespace geometry {
template <typename T> __attribute__((noinline)) T total(const T *values, uint64_t count)
{
    T sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}
template int total<int>(const int *, uint64_t);

int scale(int value) { return 3 * value; }
double scale(double value) { return 5 * value; }
int area(int width, int height) { return width * height; }
}

struct Shape {
    virtual uint64_t measure(uint64_t size) const = 0;
};
struct Square : Shape {
    uint64_t measure(uint64_t size) const override { return size * size; }
};
struct Line : Shape {
    uint64_t measure(uint64_t size) const override { return size; }
};

struct Marker {
    uint8_t *place;
    ~Marker() { *place = 42; }
};

inline uint64_t counted_inline = 3;
__attribute__((noinline)) uint64_t first_byte(const uint8_t *bytes) { return bytes[0]; }

KERNEL(sorting)
{
    Marker marker{bytes};
    std::sort(bytes, bytes + size, [](uint8_t a, uint8_t b) { return a > b; });
    return uint64_t(std::lower_bound(bytes, bytes + size, 100, std::greater<>()) - bytes);
}

KERNEL(virtual_calls)
{
    static const Square square;
    static const Line line;
    const Shape *volatile shape = bytes[0] % 2 ? static_cast<const Shape *>(&square) : &line;
    return shape->measure(size);
}

KERNEL(local_static)
{
    static const uint64_t first = first_byte(bytes);
    static uint8_t last;
    static Marker at_exit{&last};
    return first + *at_exit.place + size + counted_inline++;
}

static volatile uint64_t seed = 5;
static const uint64_t constructed = seed * 2;

KERNEL(needs_constructor) { return constructed + size + bytes[0]; }

KERNEL(talkative)
{
    std::cout << bytes[0] << size;
    return 0;
}
