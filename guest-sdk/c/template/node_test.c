#include <assert.h>
#include <stdio.h>

#include "sdk/cofferdam_test.h"

int main(void) {
    const char *error = cd_test_plan("{}", &CD_TYPE(CD_STRING, .name = "note"), 1);
    assert(!error);

    cd_test_add_row();
    cd_set_text(cd_test_input("note"), CD_LITERAL("two  words"));
    cd_test_add_row();

    size_t rows = cd_test_run();
    assert(rows == 2);
    assert(cd_int(cd_test_output("words", 0)) == 2);
    assert(cd_is_null(cd_test_output("words", 1)));
    puts("ok");
}
