// Runs a node natively, in a test.
#ifndef COFFERDAM_TEST_H
#define COFFERDAM_TEST_H

#include "cofferdam.h"

// Runs node_plan for these named input columns. `config` is JSON. Gives its error, or NULL.
const char *cd_test_plan(const char *config, const cd_type *columns, size_t count);

// Adds a row of NULLs to the next batch, and gives the place to set one of its values.
void cd_test_add_row(void);
cd_output *cd_test_input(const char *name);

// Maps the rows that were added since the last run, and gives the number of output rows.
size_t cd_test_run(void);
// A value that the node wrote, by output row.
cd_value cd_test_output(const char *name, size_t row);
// Why an input row is dirty, or NULL.
const char *cd_test_rejection(size_t row);

// Answers each request of cd_send. Without it, each one fails.
extern cd_response (*cd_test_http)(const cd_request *request);

#endif
