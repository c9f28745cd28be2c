#include "gpu/runtime/library.h"

#include <dlfcn.h>
#include <string.h>

static cvy_status_t bind(void *library, const char *file, const cvy_symbol_t *symbols, int count,
                         void *functions)
{
    for (int i = 0; i < count; i++) {
        if (!symbols[i].name)
            continue;
        void *address = dlsym(library, symbols[i].name);

        if (!address)
            return FAIL(CVY_NO_DEVICE, "%s is too old: it lacks %s", file, symbols[i].name);
        memcpy((char *)functions + symbols[i].offset, &address, sizeof address);
    }
    return CVY_SUCCESS;
}

cvy_status_t cvy_library_load(const char *const *files, const cvy_symbol_t *symbols, int count,
                              void *functions)
{
    for (int i = 0; files[i]; i++) {
        void *library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

        if (library) {
            const cvy_status_t status = bind(library, files[i], symbols, count, functions);

            dlclose(library);
            return status;
        }
        if (i == 0)
            cvy_set_error("%s", dlerror());
    }
    return CVY_NO_DEVICE;
}
