#include "io/route.h"
#include "test.h"

static void the_environment_chooses_a_proxy_as_it_does_for_go(void **state)
{
    static const struct {
        const char *no_proxy, *host;
        bool direct;
    } cases[] = {{"", "a.example", false},
                 {"", "localhost", true},
                 {"", "127.0.0.9", true},
                 {"", "::1", true},
                 {"*", "a.example", true},
                 {"x, example", "a.example", true},
                 {"ample", "a.example", false},
                 {".a.example", "a.example", false},
                 {"*.example", "a.EXAMPLE", true},
                 {"a.example:443", "a.example", true},
                 {"a.example:80", "a.example", false},
                 {"192.0.2.0/25", "192.0.2.127", true},
                 {"192.0.2.0/25", "192.0.2.128", false},
                 {"2001:db8::/32", "2001:db8::1", true}};

    (void)state;
    unsetenv("HTTPS_PROXY");
    unsetenv("HTTP_PROXY");
    unsetenv("http_proxy");
    unsetenv("no_proxy");
    setenv("https_proxy", "http://p", 1);
    assert_string_equal(fl_proxy_from_environment(false, "a.example", "80"), "");
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        setenv("NO_PROXY", cases[i].no_proxy, 1);
        if (!*fl_proxy_from_environment(true, cases[i].host, "443") != cases[i].direct)
            fail_msg("NO_PROXY=%s for %s", cases[i].no_proxy, cases[i].host);
    }
}

static void a_proxy_with_no_port_has_that_of_its_scheme(void **state)
{
    static const struct {
        const char *proxy;
        long port;
    } cases[] = {{"http://p", 80}, {"p", 80}, {"https://p", 443}, {"socks5://p", 1080}};

    (void)state;
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        const fl_http_request request = {.url = "https://a.example", .proxy = cases[i].proxy};
        fl_route route = {0};

        assert_true(fl_route_plan(&route, &request, &(fl_error){0}));
        assert_int_equal(route.proxy_port, cases[i].port);
        fl_route_free(&route);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_chooses_a_proxy_as_it_does_for_go),
        cmocka_unit_test(a_proxy_with_no_port_has_that_of_its_scheme)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
