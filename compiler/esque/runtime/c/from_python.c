// Calls from Python. Every function here is entered with the GIL held.

#include "python.h"

// A function that Python calls with no Python code in between.
typedef struct {
    const Call *call;
    int64_t frame_bytes;
    const Form *parameters;
    const Nesting *result_nesting;
    int64_t result_count;
    const Leaf *results; // their extents index the lengths of `parameters`
} Direct;

void esque_python_start(
    int64_t header_bytes, int64_t items_at, Object *raise, Object *dtypes, Object *numpy_api
) {
    Py_IncRef(raise);
    Py_IncRef(dtypes);
    void **numpy = PyCapsule_GetPointer(numpy_api, NULL);
    python.header_bytes = header_bytes;
    python.items_at = items_at;
    python.raise = raise;
    python.dtypes = items_of(dtypes);
    python.array_type = numpy[NUMPY_ARRAY_TYPE];
    python.new_scalar = (NewScalar *)numpy[NUMPY_SCALAR];
    python.new_array = (NewArray *)numpy[NUMPY_NEW_FROM_DESCR];
}

static void poll_signals(Context *context, void *stop) {
    PyEval_RestoreThread(context->poll_state);
    *(bool *)stop = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
}

// Runs the call without the GIL. If it does not finish, a Python exception is set.
bool esque_python_run(Context *context, const Call *call, void *frame) {
    context->poll = poll_signals;
    context->poll_state = PyEval_SaveThread();
    bool has_finished = run(context, call, frame);
    PyEval_RestoreThread(context->poll_state);
    const Place *at = context->error_place;
    if (!has_finished && at) {
        const char *message = context->message;
        PyObject_CallFunction(python.raise, "yyii", message, at->file, at->line, at->column);
    }
    return has_finished;
}

static bool run_in_new_context(const Call *call, void *frame) {
    Context *context = esque_open();
    if (!context) return PyErr_NoMemory();
    bool has_finished = esque_python_run(context, call, frame);
    esque_close(context);
    return has_finished;
}

static void drop_objects(Object **objects, int64_t count) {
    for (int64_t k = 0; k < count; k++) Py_DecRef(objects[k]);
}

// Makes the results that are arrays, and gives the frame their addresses. The others are null.
static bool new_arrays(const Direct *direct, int64_t *lengths, char *frame, Object **results) {
    for (int64_t k = 0; k < direct->result_count; k++) {
        const Leaf *leaf = &direct->results[k];
        results[k] = NULL;
        if (!leaf->rank) continue;
        int64_t shape[leaf->rank];
        look_up_extents(leaf, lengths, shape);
        Object *type = python.array_type, *dtype = python.dtypes[leaf->dtype];
        Py_IncRef(dtype);
        results[k] = python.new_array(type, dtype, leaf->rank, shape, NULL, NULL, 0, NULL);
        if (!results[k]) {
            PyErr_Clear();
            drop_objects(results, k);
            return false;
        }
        *(void **)(frame + leaf->at) = ((Array *)fields_of(results[k]))->data;
    }
    return true;
}

// The reverse of `flatten`. It takes over the leaves. Null means that an exception is set.
static Object *nest(Object **classes, const Nesting **next, Object ***leaves) {
    Nesting nesting = *(*next)++;
    if (nesting.parts < 0) return *(*leaves)++;
    if (!nesting.parts && !nesting.record) {
        Py_IncRef(&_Py_NoneStruct);
        return &_Py_NoneStruct;
    }
    Object *tuple = PyTuple_New(nesting.parts);
    for (int64_t k = 0; k < nesting.parts; k++) {
        Object *part = nest(classes, next, leaves);
        if (tuple && part) {
            items_of(tuple)[k] = part;
        } else {
            Py_DecRef(part);
            Py_DecRef(tuple);
            tuple = NULL;
        }
    }
    if (!tuple || !nesting.record) return tuple;
    Object *record = PyType_GenericAlloc(classes[nesting.record], 0);
    if (record) {
        *(Object **)fields_of(record) = tuple;
    } else {
        Py_DecRef(tuple);
    }
    return record;
}

// The body of a `METH_FASTCALL | METH_KEYWORDS` function. `self` holds a slower function, for
// arguments that need converting or are wrong, and then the classes of records.
Object *esque_python_direct(
    Object *self, Object *const *args, int64_t count, Object *keywords, const Direct *direct
) {
    const Form *form = direct->parameters;
    int64_t words[direct->frame_bytes / 8 + 1], lengths[form->length_count + 1];
    char *frame = (char *)words;
    Object *results[direct->result_count + 1], **leaves = results;
    Reader reader = {.classes = items_of(self)};
    bool fits = !keywords && count == form->nesting->parts &&
                read_form(&reader, form, args, frame, words, lengths) &&
                new_arrays(direct, lengths, frame, results);
    bool has_finished = fits && run_in_new_context(direct->call, frame);
    free_arenas(&reader);
    if (!fits) return PyObject_Vectorcall(items_of(self)[0], args, count, keywords);
    if (!has_finished) {
        drop_objects(results, direct->result_count);
        return NULL;
    }
    for (int64_t k = 0; k < direct->result_count; k++) {
        const Leaf *leaf = &direct->results[k];
        if (leaf->rank) continue;
        results[k] = python.new_scalar(frame + leaf->at, python.dtypes[leaf->dtype], NULL);
    }
    const Nesting *nesting = direct->result_nesting;
    return nest(reader.classes, &nesting, &leaves);
}
