/* classify MODEL.lazuli IMAGE
 *
 * Prints the five likeliest classes. IMAGE holds the float32 of one image of 3x224x224, as NumPy's
 * `tofile` writes them. */

#include <lazuli/runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSide = 224, kPixels = 3 * kSide * kSide, kShown = 5 };

static void stop(const char* cause, const char* detail) {
  fprintf(stderr, "classify: %s%s\n", cause, detail);
  exit(1);
}

static void check(lazuli_error* error) {
  if (error) stop(error->message, "");
}

int main(int count, char** words) {
  static float pixels[kPixels];
  if (count != 3) stop("give a model and an image", "");
  FILE* file = fopen(words[2], "rb");
  if (!file || fread(pixels, sizeof pixels, 1, file) != 1 || fgetc(file) != EOF)
    stop("cannot read 3x224x224 numbers from ", words[2]);
  fclose(file);

  lazuli_model* model;
  lazuli_session* session;
  lazuli_results* results;
  const int64_t shape[] = {1, 3, kSide, kSide};
  const lazuli_tensor image = {LAZULI_FLOAT32, 4, shape, pixels};
  check(lazuli_model_load(words[1], &model));
  check(lazuli_session_create(model, 0, &session));
  check(lazuli_session_run(session, NULL, &image, 1, &results));

  const lazuli_tensor* logits = results->tensors;
  if (results->count != 1 || logits->dtype != LAZULI_FLOAT32 || logits->rank != 2)
    stop("the model should give one matrix of float32", "");
  float* scores = logits->data;
  for (int64_t place = 0; place < kShown && place < logits->shape[1]; ++place) {
    int64_t best = 0;
    for (int64_t i = 1; i < logits->shape[1]; ++i)
      if (scores[i] > scores[best]) best = i;
    printf("class %lld: %.2f\n", (long long)best, scores[best]);
    scores[best] = -INFINITY;
  }

  lazuli_results_free(results);
  lazuli_session_free(session);
  lazuli_model_free(model);
  return 0;
}
