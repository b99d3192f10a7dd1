// Reads Python arguments that need no converting, and gives up on any others. What to expect is in
// tables, which `targets/cpu/interfaces/python_arguments.py` writes.
//
// A struct or a variant is a record: an object of a known class, whose one slot holds a tuple of
// its fields. An enum's nodes are copied; their arrays are not.

#include "python.h"

// How leaves nest in tuples and records is a list of these, in preorder.
typedef struct {
    int64_t parts;  // negative for a leaf
    int64_t record; // the index of its class; 0 for a tuple
} Nesting;

// A scalar, an array or an enum.
typedef struct {
    int64_t dtype; // its index; negative for an enum
    // An array's axes or an enum's sizes, each as an index into the lengths of its `Form`.
    int64_t rank;
    const int64_t *extents;
    int64_t at;           // its offset in the frame or the node
    int64_t owner_at;     // that of an array's owner; 0 if there is none
    int64_t inline_bytes; // of an array whose elements lie in the node; negative for any other
    int64_t variant_count;
    const struct Variant *variants;
} Leaf;

// A function's parameters, or a variant's fields.
typedef struct {
    const Nesting *nesting;
    int64_t leaf_count;
    const Leaf *leaves;
    int64_t length_count; // one for each distinct size in the types
    // Generated code, or null. It checks the lengths that arrays had, and works out the others. The
    // variables are the enum's sizes, or else the frame, in which it fills in the shape parameters.
    bool (*solve)(int64_t *variables, int64_t *lengths);
} Form;

typedef struct Variant {
    int64_t tag, payload_bytes;
    const Form *fields;
} Variant;

// Memory for nodes, which follows it.
typedef struct Arena {
    struct Arena *earlier;
} Arena;

typedef struct {
    Object **classes;
    Arena *arena;
    int64_t arena_used, arena_bytes;
    int64_t node_bytes, depth;
} Reader;

enum { ARENA_BYTES = 32 * KiB, UNKNOWN_LENGTH = -1 };

// The slower path takes a tree that is too deep to recurse over, or so large that it may really be
// a small graph with shared nodes.
enum { MOST_DEPTH = 500, MOST_NODE_BYTES = 32 * MiB };

static const Block UNCOUNTED = {.count = -1};

static void look_up_extents(const Leaf *leaf, const int64_t *lengths, int64_t *found) {
    for (int64_t k = 0; k < leaf->rank; k++) found[k] = lengths[leaf->extents[k]];
}

static bool read_float(Object *object, const Dtype *dtype, void *slot) {
    double x = PyFloat_AsDouble(object);
    if (dtype->bytes == sizeof(double)) {
        *(double *)slot = x;
        return true;
    }
    float narrow = *(float *)slot = (float)x;
    return !__builtin_isinf(narrow) || __builtin_isinf(x);
}

// It may be a NumPy scalar of this dtype, or a Python number that the dtype can hold.
static bool read_scalar(Object *object, const Dtype *dtype, void *slot) {
    Object *type = type_of(object);
    if (type == dtype->scalar_type) {
        memcpy(slot, fields_of(object), dtype->bytes);
        return true;
    }
    if (dtype->kind == 'b') {
        *(bool *)slot = object == &_Py_TrueStruct;
        return object == &_Py_TrueStruct || object == &_Py_FalseStruct;
    }
    if (type == &PyFloat_Type) return dtype->kind == 'f' && read_float(object, dtype, slot);
    if (type != &PyLong_Type) return false;
    int overflow;
    int64_t n = *(int64_t *)slot = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) return false;
    if (dtype->kind == 'f') return read_float(object, dtype, slot);
    bool is_signed = dtype->kind == 'i';
    int64_t excess = n >> min(8 * dtype->bytes - is_signed, 63);
    return excess == 0 || (is_signed && excess == -1);
}

// Notes the lengths of its axes, which must agree with those that are known already.
static bool read_array(Object *object, const Dtype *wanted, const Leaf *leaf, int64_t *lengths) {
    if (type_of(object) != python.array_type) return false;
    const Array *array = fields_of(object);
    const Dtype *found = fields_of(array->dtype);
    if (found->scalar_type != wanted->scalar_type || found->byte_order == '>') return false;
    if (array->rank != leaf->rank || ~array->flags & CONTIGUOUS_AND_ALIGNED) return false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t *length = &lengths[leaf->extents[axis]];
        if (*length != UNKNOWN_LENGTH && *length != array->shape[axis]) return false;
        *length = array->shape[axis];
    }
    return true;
}

// The parts of a tuple or a record, or null if it is anything else.
static Object **parts_of(Reader *reader, Object *object, const Nesting *nesting) {
    if (nesting->record) {
        if (type_of(object) != reader->classes[nesting->record]) return NULL;
        object = *(Object **)fields_of(object);
    }
    if (!object || type_of(object) != &PyTuple_Type) return NULL;
    return tuple_length(object) == nesting->parts ? items_of(object) : NULL;
}

// Adds the leaves of these parts to a list. Gives the nesting that follows theirs, or else null.
static const Nesting *flatten(
    Reader *reader, Object *const *parts, const Nesting *whole, Object ***end
) {
    const Nesting *next = whole + 1;
    for (int64_t k = 0; next && k < whole->parts; k++) {
        if (next->parts < 0) {
            *(*end)++ = parts[k];
            next++;
        } else {
            Object **inner = parts_of(reader, parts[k], next);
            next = inner ? flatten(reader, inner, next, end) : NULL;
        }
    }
    return next;
}

static Block *read_enum(Reader *, Object *, const Leaf *, int64_t *sizes);

// Stores the leaves of these parts in a frame or a node, and fills in the lengths.
static bool read_form(
    Reader *reader, const Form *form, Object *const *parts, char *to, int64_t *variables,
    int64_t *lengths
) {
    Object *objects[form->leaf_count + 1], **end = objects;
    if (!flatten(reader, parts, form->nesting, &end)) return false;
    for (int64_t k = 0; k < form->length_count; k++) lengths[k] = UNKNOWN_LENGTH;
    for (int64_t k = 0; k < form->leaf_count; k++) {
        const Leaf *leaf = &form->leaves[k];
        if (leaf->dtype < 0) continue;
        const Dtype *dtype = fields_of(python.dtypes[leaf->dtype]);
        bool fits = leaf->rank ? read_array(objects[k], dtype, leaf, lengths)
                               : read_scalar(objects[k], dtype, to + leaf->at);
        if (!fits) return false;
    }
    if (form->solve && !form->solve(variables, lengths)) return false;

    // Only now are the enums' sizes known, and the arrays safe to copy from.
    for (int64_t k = 0; k < form->leaf_count; k++) {
        const Leaf *leaf = &form->leaves[k];
        void **slot = (void **)(to + leaf->at);
        if (leaf->dtype < 0) {
            int64_t sizes[leaf->rank + 1];
            look_up_extents(leaf, lengths, sizes);
            if (!(*slot = read_enum(reader, objects[k], leaf, sizes))) return false;
        } else if (leaf->rank) {
            const Array *array = fields_of(objects[k]);
            if (leaf->inline_bytes < 0) {
                *slot = array->data;
            } else {
                memcpy(slot, array->data, leaf->inline_bytes);
            }
            if (leaf->owner_at) *(const Block **)(to + leaf->owner_at) = &UNCOUNTED;
        }
    }
    return true;
}

static Block *new_node(Reader *reader, int64_t bytes) {
    if ((reader->node_bytes += bytes) > MOST_NODE_BYTES) return NULL;
    if (reader->arena_used + bytes > reader->arena_bytes) {
        reader->arena_used = 0;
        reader->arena_bytes = max(bytes, ARENA_BYTES);
        Arena *arena = malloc(sizeof(Arena) + reader->arena_bytes);
        if (!arena) return NULL;
        arena->earlier = reader->arena;
        reader->arena = arena;
    }
    Block *node = (Block *)((char *)(reader->arena + 1) + reader->arena_used);
    reader->arena_used += bytes;
    *node = UNCOUNTED;
    return node;
}

static void free_arenas(Reader *reader) {
    for (Arena *arena; (arena = reader->arena); free(arena)) reader->arena = arena->earlier;
}

static Block *read_enum(Reader *reader, Object *object, const Leaf *leaf, int64_t *sizes) {
    for (int64_t k = 0; k < leaf->variant_count && reader->depth <= MOST_DEPTH; k++) {
        const Variant *variant = &leaf->variants[k];
        Object **parts = parts_of(reader, object, variant->fields->nesting);
        if (!parts) continue;
        Block *node = new_node(reader, sizeof(Block) + variant->payload_bytes);
        if (!node) return NULL;
        node->tag = variant->tag;
        int64_t lengths[variant->fields->length_count + 1];
        reader->depth++;
        bool fits = read_form(reader, variant->fields, parts, (char *)node, sizes, lengths);
        reader->depth--;
        return fits ? node : NULL;
    }
    return NULL;
}
