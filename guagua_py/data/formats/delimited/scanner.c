/* The scanner reads plain delimited text straight into a float32 matrix, in one pass and without the GIL.
 * It gives up on a chunk with anything unusual in it, so it never has to say what is wrong. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MAX_DIGITS 19 /* they fit 64 bits */
#define MAX_POWER 59

typedef const unsigned char *cursor;

struct scan {
    cursor text, end;      /* a zero byte follows the end */
    const int32_t *slots;  /* per column: its row of `numbers`; -1 to pass over it; -2 - n for text column n */
    size_t width, capacity; /* columns, and the rows that fit */
    const char *missing;   /* the words for a missing value, each followed by LF */
    unsigned char separator, point;
    bool ends_cell[256], starts_missing[256];
    float *numbers;        /* [row of numbers][capacity] */
    int32_t *spans;        /* [text column][capacity][start, end] */
};

#define TEN_FROM(n) 1e##n##0, 1e##n##1, 1e##n##2, 1e##n##3, 1e##n##4, 1e##n##5, 1e##n##6, 1e##n##7, 1e##n##8, 1e##n##9
static const double powers[MAX_POWER + 1] = {TEN_FROM(), TEN_FROM(1), TEN_FROM(2), TEN_FROM(3), TEN_FROM(4), TEN_FROM(5)};
static const float exact_powers[] = {TEN_FROM()};

INLINE cursor add_digits(cursor at, uint64_t *number) {
    for (unsigned digit; (digit = *at - '0') < 10; at++) *number = *number * 10 + digit;
    return at;
}

/* Find the float32 nearest to digits * 10^power. Return false where float64 arithmetic cannot tell which that is. */
INLINE bool nearest_float(uint64_t digits, int power, float *nearest) {
    if (digits < 1 << 24 && power <= 0 && power > -10) { /* both exact, so the division rounds once */
        *nearest = (float)(int32_t)digits / exact_powers[-power];
        return true;
    }
    if (power < -MAX_POWER || power > MAX_POWER) return false;
    const double close = power < 0 ? (double)digits / powers[-power] : (double)digits * powers[power];
    uint64_t bits;
    memcpy(&bits, &close, sizeof bits);
    const uint64_t half = 1 << 28, dropped = bits & (2 * half - 1), error = 4;
    /* Halfway has 25 bits, so up to 10^12 the product shows without rounding whether the text says just that. */
    const bool is_exact = dropped == half && power <= 0 && power >= -12 && digits < 1ull << 53 &&
                          close * powers[-power] == (double)digits;
    *nearest = (float)close;
    return (is_exact || dropped - (half - error) > 2 * error) && (!digits || (close > 1.2e-38 && close < 3.4e38));
}

/* A branch on the sign would be mispredicted half the time. */
INLINE void store_signed(float size, uint32_t negative, float *value) {
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits |= negative << 31;
    memcpy(value, &bits, sizeof bits);
}

/* Read a number. Return where it ends, or NULL. */
INLINE cursor read_number(cursor at, unsigned char point, float *value) {
    const uint32_t negative = *at == '-';
    uint64_t digits = 0;
    cursor first = at + negative;
    int power = 0;
    at = add_digits(first, &digits);
    ptrdiff_t count = at - first;
    if (*at == point) {
        cursor fraction = at + 1;
        at = add_digits(fraction, &digits);
        power = (int)(fraction - at);
        count -= power;
    }
    if (!count) return NULL;
    for (; count > MAX_DIGITS; first++)
        if (*first == '0') count--;
        else if (*first != point) return NULL;
    if ((*at | 0x20) == 'e') {
        uint64_t exponent = 0;
        const bool down = *++at == '-';
        first = at + (down || *at == '+');
        at = add_digits(first, &exponent);
        if (at == first || at - first > 3) return NULL;
        power += down ? -(int)exponent : (int)exponent;
    }
    float size;
    if (!nearest_float(digits, power, &size)) return NULL;
    store_signed(size, negative, value);
    return at;
}

#define EACH_BYTE(value) (0x0101010101010101ull * (value))

INLINE uint64_t eight_bytes(cursor at) {
    uint64_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bytes : __builtin_bswap64(bytes);
}

/* Read a number of up to 8 bytes before a separator. They are taken at once: a loop over digits would
 * be mispredicted whenever their count changes. The end is found first, so that the next cell can begin. */
INLINE cursor read_short_number(cursor at, unsigned char separator, unsigned char point, float *value) {
    const uint64_t marks = eight_bytes(at + 1) ^ EACH_BYTE(separator);
    const uint64_t separators = (marks - EACH_BYTE(1)) & ~marks & EACH_BYTE(0x80);
    if (!separators) return NULL;
    cursor end = at + 1 + (unsigned)__builtin_ctzll(separators) / 8;
    const uint32_t negative = *at == '-';
    at += negative;
    if (at == end) return NULL;
    /* The last digit goes to the highest byte, and zeros come before the first. */
    uint64_t bytes = (eight_bytes(at) ^ EACH_BYTE('0')) << (64 - 8 * (end - at));
    const uint64_t others = ((bytes + EACH_BYTE(0x80 - 10)) | bytes) & EACH_BYTE(0x80);
    const uint64_t lowest = others & -others, up_to_point = (lowest << 1) - (lowest != 0);
    const unsigned decimals = (unsigned)__builtin_clzll(others | 1) / 8 * (lowest != 0);
    const uint64_t point_byte = lowest / 0x80 * 0xff;
    if ((others ^ lowest) | ((bytes ^ EACH_BYTE(point ^ '0')) & point_byte) | others >> 63) return NULL;
    bytes = (bytes << 8 & up_to_point) | (bytes & ~up_to_point);
    bytes = (bytes * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    bytes = (bytes * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    const int32_t digits = (int32_t)(bytes * (10000ull << 32 | 1) >> 32);
    store_signed((float)digits / exact_powers[decimals], negative, value);
    return end;
}

/* Return where the cell ends, or NULL. `first` and `last` get what is inside its quotes. */
INLINE cursor find_cell(const struct scan *s, cursor at, cursor *first, cursor *last) {
    const bool quoted = *at == '"';
    at += quoted;
    *first = at;
    while (!s->ends_cell[*at] || (quoted && *at == s->separator)) at++;
    *last = at;
    return !quoted ? at : *at == '"' ? at + 1 : NULL;
}

static bool read_padded_or_missing(const struct scan *s, cursor first, cursor last, float *value) {
    for (const char *word = s->missing, *word_end; (word_end = strchr(word, '\n')); word = word_end + 1)
        if (word_end - word == last - first && !memcmp(word, first, (size_t)(last - first))) {
            *value = NAN;
            return true;
        }
    while (first < last && *first == ' ') first++;
    while (first < last && last[-1] == ' ') last--;
    return read_number(first, s->point, value) == last;
}

/* Return the count of rows, or -1 if the text has anything unusual. */
static Py_ssize_t scan_rows(const struct scan *restrict s) {
    const size_t width = s->width, capacity = s->capacity;
    const unsigned char separator = s->separator, point = s->point;
    cursor last_short = s->end - s->text > 8 ? s->end - 8 : s->text;
    size_t row = 0;
    for (cursor at = s->text;; row++) {
        while (*at == '\n' || *at == '\r') at++;
        if (at == s->end) return (Py_ssize_t)row;
        if (row == capacity) return -1;
        bool has_content = false;
        for (size_t column = 0;; at++) {
            const int32_t slot = s->slots[column];
            float *value = s->numbers + (slot < 0 ? 0 : (size_t)slot * capacity + row);
            cursor first, last, end;
            if (slot >= 0 && !s->starts_missing[*at] && at < last_short &&
                ((end = read_short_number(at, separator, point, value)) ||
                 ((end = read_number(at, point, value)) && s->ends_cell[*end]))) {
                has_content = true;
            } else {
                if (!(end = find_cell(s, at, &first, &last))) return -1;
                if (slot >= 0 && !read_padded_or_missing(s, first, last, value)) return -1;
                if (slot < -1) {
                    int32_t *span = s->spans + 2 * ((size_t)(-2 - slot) * capacity + row);
                    span[0] = (int32_t)(first - s->text);
                    span[1] = (int32_t)(last - s->text);
                }
                for (; !has_content && first < last; first++) has_content = *first > ' ' && *first != separator;
            }
            at = end;
            if (++column == width) break;
            if (*at != separator) return -1;
        }
        if (!has_content || !(*at == '\n' || *at == '\r' || at == s->end)) return -1;
    }
}

static const char *check_buffers(const struct scan *s, const Py_buffer *numbers, const Py_buffer *spans) {
    if (!s->width || s->end - s->text > INT32_MAX || s->capacity > INT32_MAX) return "no columns, or too much text";
    for (size_t column = 0; column < s->width; column++) {
        const int64_t slot = s->slots[column], capacity = (int64_t)s->capacity;
        if ((slot + 1) * capacity > numbers->len / 4 || (-1 - slot) * capacity > spans->len / 8)
            return "a column has no room";
    }
    return NULL;
}

static PyObject *scan(PyObject *module, PyObject *args) {
    PyObject *text;
    Py_buffer slots, numbers, spans;
    Py_ssize_t capacity, rows = -1;
    struct scan s = {0};
    if (!PyArg_ParseTuple(args, "Sccyy*nw*w*", &text, &s.separator, &s.point, &s.missing, &slots, &capacity, &numbers, &spans))
        return NULL;
    s.text = (cursor)PyBytes_AsString(text);
    s.end = s.text + PyBytes_Size(text);
    s.slots = slots.buf;
    s.width = (size_t)slots.len / sizeof *s.slots;
    s.capacity = (size_t)capacity;
    s.numbers = numbers.buf;
    s.spans = spans.buf;
    s.ends_cell[s.separator] = s.ends_cell['\n'] = s.ends_cell['\r'] = s.ends_cell['"'] = s.ends_cell[0] = true;
    for (const char *word = s.missing, *word_end; (word_end = strchr(word, '\n')); word = word_end + 1)
        s.starts_missing[(unsigned char)*word] = true;
    const char *problem = check_buffers(&s, &numbers, &spans);
    if (!problem) {
        Py_BEGIN_ALLOW_THREADS
        rows = scan_rows(&s);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&slots);
    PyBuffer_Release(&numbers);
    PyBuffer_Release(&spans);
    return problem ? PyErr_Format(PyExc_ValueError, "%s", problem) : PyLong_FromSsize_t(rows);
}

/* bytes.count looks at one byte at a time. */
static PyObject *count_lines(PyObject *module, PyObject *bytes) {
    char *at;
    Py_ssize_t size, lines = 0;
    if (PyBytes_AsStringAndSize(bytes, &at, &size)) return NULL;
    for (char *end = at + size; at < end; lines++) {
        char *line_end = memchr(at, '\n', (size_t)(end - at));
        at = line_end ? line_end + 1 : end;
    }
    return PyLong_FromSsize_t(lines);
}

static PyMethodDef methods[] = {
    {"scan", scan, METH_VARARGS, "Fill in the numbers and the spans of text. Return the count of rows, or -1."},
    {"count_lines", count_lines, METH_O, "Count the lines that end with LF or with the text."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_scanner", .m_methods = methods};

PyMODINIT_FUNC PyInit__scanner(void) { return PyModule_Create(&definition); }
