// The standard library, at its edges.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <mutex>
#include <random>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#define SHOW(x) printf("%s: %.17g\n", #x, (double)(x))
#define TRY(x) try { x; puts("fine"); } catch (std::out_of_range&) { puts("range"); } \
    catch (std::invalid_argument&) { puts("argument"); } catch (std::length_error&) { puts("length"); }
#define ALL(v) v.begin(), v.end()

struct Padded { char a; double b; short c[3]; };
struct Key { int k, tag; bool operator<(const Key& other) const { return k < other.k; } };
std::mutex lock;

int minus(int a, int b, int c) { return a - 10 * b - 100 * c; }
void show(const std::vector<int>& v) { for (int x : v) printf("%d ", x); puts(""); }

void numbers() {
    float x = 100;
    long big = (1L << 60) + (1L << 36) + 1;
    SHOW(exp(x) / exp(x - 1)); SHOW(std::exp(x)); SHOW(expf(x / 50)); SHOW(exp(8 * x));
    SHOW(floor(INFINITY * x)); SHOW(log(0 * x)); SHOW(std::isnan(sqrt(-x))); SHOW(pow(0 * x, -1));
    SHOW(round(x / 40)); SHOW(std::round(-x / 200)); SHOW(lround(-2.5)); SHOW(fmod(-x, 7));
    SHOW(abs(-x / 40)); SHOW(std::abs(-x / 40)); SHOW((float)big); SHOW(sizeof(Padded));
    std::vector<float> reals = {1, 2};
    auto* bits = reinterpret_cast<unsigned*>(reals.data());
    *(bits + 1) = 1;
    SHOW(bits[0]); SHOW(reals[1]);
    SHOW(std::max({1, 5, 3})); SHOW(std::clamp(x, 0.f, 3.f));
    printf("%#o %#x %4s|%a\n", 8, 0, "é", 0.5);
    SHOW(std::stoi(" -12ab")); SHOW(std::stoi("ff", nullptr, 16)); SHOW(std::stof("0.1"));
    TRY(std::stoi("x")) TRY(std::stoi("3000000000")) TRY(std::stol("3000000000"))
    TRY(std::string("ab").substr(2)) TRY(std::string("ab").substr(3))
    TRY(std::vector<int>((int)-x).size())
}

void algorithms() {
    std::vector<int> v(5), out;
    std::vector<double> reals = {0.5, 2.5, 1.5};
    std::iota(ALL(v), 3);
    std::reverse(v.begin() + 1, v.end());
    show(v);
    std::sort(ALL(v), std::greater<int>());
    std::copy(ALL(reals), v.begin());
    std::copy_if(ALL(v), std::back_inserter(out), [](int x) { return x % 2; });
    std::transform(ALL(v), v.begin(), [v](double x) { return x / 2 + v[1]; });
    std::fill(v.begin(), v.begin() + 1, 9.9);
    v.erase(v.begin() + 1);
    std::swap(v, out);
    show(v); show(out);
    SHOW(std::find(ALL(reals), 1.5) - reals.begin()); SHOW(std::find(ALL(v), 2.5) == v.end());
    SHOW(std::all_of(ALL(reals), [](int x) { return x; })); SHOW(std::count(ALL(v), 9));
    SHOW(*std::max_element(ALL(reals))); SHOW(std::equal(ALL(v), ALL(out)));
    SHOW(std::accumulate(ALL(reals), 1, std::multiplies<>()));
    std::set<int> whole(ALL(reals));
    SHOW(whole.size()); SHOW(whole.find(2) != whole.end());

    std::vector<Key> keys = {{2, 0}, {1, 1}, {2, 2}, {0, 3}};
    Key& first = keys[0];
    std::stable_sort(ALL(keys));
    SHOW(first.tag); SHOW(keys[2].tag);
    SHOW(std::bind(minus, std::placeholders::_2, 2.7, std::placeholders::_1)(3, 4));
}

void drawing() {
    std::mt19937 usual, seeded(7);
    std::uniform_int_distribution<int> small(-3, 5);
    std::uniform_int_distribution<int64_t> large{1, 3000000000};
    std::mt19937 copy = seeded;
    SHOW(usual()); SHOW(seeded()); SHOW(copy());
    copy = usual;
    for (int i = 0; i < 8; i++) { SHOW(small(usual)); SHOW(large(seeded)); }
    std::vector<int> counts(9);
    for (int i = 0; i < 700; i++) { int drawn = small(copy); counts[drawn + 3] += 1; }
    show(counts);
}

int main() {
    drawing();
    numbers();
    algorithms();
    { std::lock_guard<std::mutex> guard(lock); }
    SHOW(lock.try_lock());
    lock.unlock();
    std::optional<std::vector<int>> slot;
    slot.emplace(2, 7);
    show(*slot);
}
