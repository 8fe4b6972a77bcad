/* Runs a .lazuli file, with no Python and no compiler.
 *
 *     lazuli_model_load("model.lazuli", &model);
 *     lazuli_session_create(model, 0, &session);
 *     lazuli_session_run(session, NULL, &image, 1, &results);
 *     ... results->tensors[0].data ...
 *
 * A function that can fail returns NULL or an error, and then has changed nothing. None aborts or
 * prints. Each `_free` also takes NULL, and objects may be freed in any order.
 *
 * A file holds native code. Load only one that you would run as a program. */

#ifndef LAZULI_RUNTIME_H
#define LAZULI_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lazuli_error_kind {
  LAZULI_ERROR_SYSTEM = 1, /* The system refused something. `system_code` is its errno. */
  LAZULI_ERROR_FILE = 2,   /* The file is damaged, newer, or for another processor. */
  LAZULI_ERROR_INPUT = 3,  /* An argument is not what the function takes. */
  LAZULI_ERROR_INDEX = 4,  /* The model met an index that is out of range. */
  LAZULI_ERROR_RUN = 5     /* Another check of the model's failed, or memory ran out. */
} lazuli_error_kind;

typedef struct lazuli_error {
  lazuli_error_kind kind;
  int system_code;
  const char* message;
} lazuli_error;

void lazuli_error_free(lazuli_error* error);

/* One of the following, which are numbered as in PyTorch. */
typedef int32_t lazuli_dtype;
enum {
  LAZULI_UINT8 = 0,
  LAZULI_INT8 = 1,
  LAZULI_INT16 = 2,
  LAZULI_INT32 = 3,
  LAZULI_INT64 = 4,
  LAZULI_FLOAT16 = 5,
  LAZULI_FLOAT32 = 6,
  LAZULI_FLOAT64 = 7,
  LAZULI_BOOL = 11,
  LAZULI_BFLOAT16 = 15
};

/* Such as "float32". NULL and 0 for a number that is no dtype. */
const char* lazuli_dtype_name(lazuli_dtype dtype);
size_t lazuli_dtype_size(lazuli_dtype dtype);

/* Its elements are in row-major order, with no gaps. A number has the rank 0. */
typedef struct lazuli_tensor {
  lazuli_dtype dtype;
  size_t rank;
  const int64_t* shape;
  void* data;
} lazuli_tensor;

/* Describes an input, a result or a piece of state. */
typedef struct lazuli_port {
  const char* name;
  lazuli_dtype dtype;
  size_t rank;
  const int64_t* shape;          /* -1 for a dynamic size */
  const char* const* size_names; /* each size as text: "224", "batch", or "?" if the data decides */
  int is_updated;                /* A run writes to it. */
} lazuli_port;

typedef struct lazuli_function {
  const char* name;
  size_t input_count;
  const lazuli_port* inputs;
  size_t result_count;
  const lazuli_port* results;
  int updates_state;
} lazuli_function;

typedef struct lazuli_description {
  size_t function_count;
  const lazuli_function* functions;
  size_t state_count; /* Weights that a function updates, of which each session has its own. */
  const lazuli_port* states;
  const char* instruction_set; /* The one that runs here: "avx2", "avx512" or "neon". */
} lazuli_description;

/* A model never changes, and any number of threads may use it at once. It maps its file, which may
 * meanwhile be removed or replaced by renaming, but must not be written to. */
typedef struct lazuli_model lazuli_model;

lazuli_error* lazuli_model_load(const char* path, lazuli_model** model);
/* Loading checks all but the weights. This reads and checks those. */
lazuli_error* lazuli_model_verify(const lazuli_model* model);
/* Valid until the model is freed. */
const lazuli_description* lazuli_model_describe(const lazuli_model* model);
void lazuli_model_free(lazuli_model* model);

/* A session has a model's state, and threads to run it on. It takes one call at a time. */
typedef struct lazuli_session lazuli_session;

/* With 0 threads it takes one for each processor that the process may use. */
lazuli_error* lazuli_session_create(const lazuli_model* model, int threads,
                                    lazuli_session** session);
void lazuli_session_free(lazuli_session* session);

typedef struct lazuli_results {
  size_t count;
  const lazuli_tensor* tensors;
} lazuli_results;

/* `function` may be NULL if the model has only one. The inputs come in the order of its
 * description, and only those that are `is_updated` are written to. The results are the caller's.
 */
lazuli_error* lazuli_session_run(lazuli_session* session, const char* function,
                                 const lazuli_tensor* inputs, size_t input_count,
                                 lazuli_results** results);
void lazuli_results_free(lazuli_results* results);

/* Gives a copy of one piece of state, as the only result. */
lazuli_error* lazuli_session_get_state(lazuli_session* session, const char* name,
                                       lazuli_results** results);
lazuli_error* lazuli_session_set_state(lazuli_session* session, const char* name,
                                       const lazuli_tensor* value);
/* Returns all state to what the file holds. */
lazuli_error* lazuli_session_reset(lazuli_session* session);
/* Makes random ops repeatable. Otherwise each session draws other numbers. */
lazuli_error* lazuli_session_seed(lazuli_session* session, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif
