// The little that the library needs of Python and NumPy 2. It is declared here, and not by their
// headers, so that one object file serves every version.

#pragma once

#include "runtime.h"

typedef struct Object Object;

extern Object PyFloat_Type, PyLong_Type, PyTuple_Type;
extern Object _Py_FalseStruct, _Py_NoneStruct, _Py_TrueStruct;

void Py_DecRef(Object *); // which may be null
void Py_IncRef(Object *);
void *PyCapsule_GetPointer(Object *, const char *name);
int PyErr_CheckSignals(void);
void PyErr_Clear(void);
Object *PyErr_NoMemory(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
double PyFloat_AsDouble(Object *);
long long PyLong_AsLongLongAndOverflow(Object *, int *overflow);
Object *PyObject_CallFunction(Object *, const char *format, ...);
Object *PyObject_Vectorcall(Object *, Object *const *args, size_t count, Object *keywords);
Object *PyTuple_New(intptr_t);
Object *PyType_GenericAlloc(Object *, intptr_t);

// Places in the table of NumPy's C API, which never change.
enum { NUMPY_ARRAY_TYPE = 2, NUMPY_SCALAR = 60, NUMPY_NEW_FROM_DESCR = 94 };

typedef Object *NewScalar(void *value, Object *dtype, Object *base);
typedef Object *NewArray(
    Object *type, Object *dtype, int rank, const int64_t *shape, const int64_t *strides, void *data,
    int flags, Object *base
);

// What follows the object header in an ndarray and in a dtype, in NumPy's stable ABI.
typedef struct {
    void *data;
    int rank;
    int64_t *shape, *strides;
    Object *base, *dtype;
    int flags;
} Array;

enum { CONTIGUOUS_AND_ALIGNED = 0x101 };

typedef struct {
    Object *scalar_type;
    char kind, letter, byte_order, unused;
    int number;
    uint64_t flags;
    int64_t bytes;
} Dtype;

static struct {
    int64_t header_bytes; // of every object; its last field is the type
    int64_t items_at;     // in a tuple
    Object *raise;        // is called with a run-time error's message, file, line and column
    Object **dtypes;
    Object *array_type;
    NewScalar *new_scalar;
    NewArray *new_array;
} python;

static inline void *fields_of(Object *object) { return (char *)object + python.header_bytes; }

static inline Object *type_of(Object *object) { return ((Object **)fields_of(object))[-1]; }

static inline int64_t tuple_length(Object *tuple) { return *(int64_t *)fields_of(tuple); }

static inline Object **items_of(Object *tuple) { return (void *)((char *)tuple + python.items_at); }
