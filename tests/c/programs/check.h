/* What the test programs share. */
#include <conjugo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                        \
    do {                                                                                        \
        if (!(condition)) {                                                                     \
            printf("%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, conjugo_last_error()); \
            exit(1);                                                                            \
        }                                                                                       \
    } while (0)

/* The call must refuse its input, with these words in its message. */
#define REFUSED(call, words) CHECK((call) == CONJUGO_ERROR_INVALID && strstr(conjugo_last_error(), words))
