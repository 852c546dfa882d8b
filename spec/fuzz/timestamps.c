/* Timestamps, and the other small texts: base64 and numbers. */
#include <math.h>

#include "base/timestamp.h"
#include "fuzz/fuzz.h"

static int number_at(const char *text, int digits)
{
    int number = 0;

    while (digits--)
        number = number * 10 + (*text++ - '0');
    return number;
}

/* Counts the days, without the C library. */
static int64_t count_seconds(const char *text)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const int year = number_at(text, 4), month = number_at(text + 5, 2);
    const int day = number_at(text + 8, 2), hour = number_at(text + 11, 2);
    const int minute = number_at(text + 14, 2), second = number_at(text + 17, 2);
    const bool leaps = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const char *zone = strpbrk(text + 19, "+-");
    int64_t days = 365 * (year - 1970) + (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;

    REQUIRE(month >= 1 && month <= 12 && hour < 24 && minute < 60 && second < 60);
    REQUIRE(day >= 1 && day <= lengths[month - 1] + (leaps && month == 2));
    for (int i = 1; i < month; i++)
        days += lengths[i - 1] + (leaps && i == 2);
    days += day - 1 - 478; /* the leap days before 1970 */
    const int east = zone ? number_at(zone + 1, 2) * 60 + number_at(zone + 4, 2) : 0;
    return ((days * 24 + hour) * 60 + minute + (zone && *zone == '-' ? east : -east)) * 60 + second;
}

static void check_seconds(int64_t seconds)
{
    char text[FL_TIMESTAMP_SIZE];
    int64_t back;

    if (fl_timestamp_format(text, seconds))
        REQUIRE(fl_timestamp_parse(text, &back) && back == seconds && count_seconds(text) == back);
    else
        REQUIRE(seconds < count_seconds("0000-01-01T00:00:00Z") ||
                seconds > count_seconds("9999-12-31T23:59:59Z"));
}

static void check_base64(const char *bytes, size_t size)
{
    fl_buf encoded = {0}, decoded = {0};

    fl_base64_encode(&encoded, bytes, size);
    REQUIRE(encoded.size == (size + 2) / 3 * 4);
    REQUIRE(fl_base64_decode(&decoded, fl_buf_text(&encoded)));
    REQUIRE(decoded.size == size && memcmp(fl_buf_text(&decoded), bytes, size) == 0);
    fl_buf_free(&encoded);
    fl_buf_free(&decoded);
}

static void check_double(double number)
{
    char text[FL_NUMBER_SIZE];
    double back;

    if (!isfinite(number))
        return;
    fl_text_from_double(text, number);
    REQUIRE(fl_text_to_double(text, &back) && back == number);
}

void fuzz_timestamps(const char *bytes, size_t size)
{
    char *text = strndup(bytes, size);
    fl_buf decoded = {0};
    int64_t seconds;
    double number;

    if (fl_timestamp_parse(text, &seconds)) {
        REQUIRE(seconds == count_seconds(text));
        check_seconds(seconds);
    }
    if (fl_text_to_double(text, &number))
        check_double(number);
    if (size >= sizeof seconds) {
        memcpy(&seconds, bytes, sizeof seconds);
        memcpy(&number, bytes, sizeof number);
        check_seconds(seconds);
        check_seconds(seconds / (1 << 25));
        check_double(number);
    }
    if (fl_base64_decode(&decoded, text))
        REQUIRE(!text[strspn(text, FL_ALNUM "+/= \t\r\n")]);
    check_base64(bytes, size);
    fl_buf_free(&decoded);
    free(text);
}
