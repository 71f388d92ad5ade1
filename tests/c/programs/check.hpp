// What the C++ test programs share.
#include "check.h"

/// An exception that only a test throws.
struct Own {};

template <class Exception, class Body> bool throws(Body body) {
    try {
        body();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

inline bool near(double found, double expected, double tolerance = 1e-6) { return fabs(found - expected) <= tolerance; }
