#include "base/timestamp.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

/* Matches a shape in which 0 stands for any digit. */
static bool has_shape(const char *text, const char *shape)
{
    for (; *shape; text++, shape++)
        if (*shape == '0' ? *text < '0' || *text > '9' : *text != *shape)
            return false;
    return true;
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + (text[1] - '0');
}

static bool parse_zone(const char *text, int *offset)
{
    *offset = 0;
    if (strcmp(text, "Z") == 0)
        return true;
    if ((*text != '+' && *text != '-') || !has_shape(text + 1, "00:00") || text[6])
        return false;
    const int hours = two_digits(text + 1), minutes = two_digits(text + 4);
    *offset = (*text == '-' ? -60 : 60) * (hours * 60 + minutes);
    return hours < 24 && minutes < 60;
}

bool fl_timestamp_parse(const char *text, int64_t *seconds)
{
    int offset;

    if (!has_shape(text, "0000-00-00T00:00:00"))
        return false;
    const char *zone = text + 19;
    if (has_shape(zone, ".0"))
        zone += 1 + strspn(zone + 1, FL_DIGITS);
    if (!parse_zone(zone, &offset))
        return false;

    const struct tm given = {.tm_year = two_digits(text) * 100 + two_digits(text + 2) - 1900,
                             .tm_mon = two_digits(text + 5) - 1,
                             .tm_mday = two_digits(text + 8),
                             .tm_hour = two_digits(text + 11),
                             .tm_min = two_digits(text + 14),
                             .tm_sec = two_digits(text + 17)};
    struct tm normal = given;
    *seconds = (int64_t)timegm(&normal) - offset;

    /* timegm carries a field that is out of range into the next, as in 30 February. */
    return normal.tm_mon == given.tm_mon && normal.tm_mday == given.tm_mday &&
           normal.tm_hour == given.tm_hour && normal.tm_min == given.tm_min;
}

bool fl_timestamp_parse_http(const char *text, int64_t *seconds)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    char rfc3339[FL_TIMESTAMP_SIZE];

    if (strlen(text) != strlen("Sun, 06 Nov 1994 08:49:37 GMT") || !fl_text_ends(text, " GMT"))
        return false;
    size_t month = 0;
    while (month < 12 && memcmp(text + 8, months + 3 * month, 3) != 0)
        month++;
    snprintf(rfc3339, sizeof rfc3339, "%.4s-%02zu-%.2sT%.8sZ", text + 12, month + 1, text + 5,
             text + 17);
    return fl_timestamp_parse(rfc3339, seconds);
}

static void put_two_digits(char *text, int number)
{
    text[0] = (char)('0' + number / 10);
    text[1] = (char)('0' + number % 10);
}

/* Each object has several of these, and strftime is slow. */
bool fl_timestamp_format(char text[FL_TIMESTAMP_SIZE], int64_t seconds)
{
    const time_t time = (time_t)seconds;
    struct tm parts;

    if (!gmtime_r(&time, &parts) || parts.tm_year < -1900 || parts.tm_year > 9999 - 1900)
        return false;
    const int year = parts.tm_year + 1900;
    const int pairs[] = {year % 100,    parts.tm_mon + 1, parts.tm_mday,
                         parts.tm_hour, parts.tm_min,     parts.tm_sec};

    memcpy(text, "0000-00-00T00:00:00Z", sizeof "0000-00-00T00:00:00Z");
    put_two_digits(text, year / 100);
    for (size_t i = 0; i < FL_COUNT(pairs); i++)
        put_two_digits(text + 2 + 3 * i, pairs[i]);
    return true;
}

void fl_timestamp_format_micro(char text[FL_TIMESTAMP_SIZE], double seconds)
{
    const int64_t micros = (int64_t)(seconds * 1e6);
    char whole[FL_TIMESTAMP_SIZE] = "";

    fl_timestamp_format(whole, micros / 1000000);
    snprintf(text, FL_TIMESTAMP_SIZE, "%.19s.%06dZ", whole, (int)(micros % 1000000));
}
