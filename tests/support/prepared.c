#include "support/prepared.h"

void prepare(prepared_t *run, layer_t layer)
{
    run->layer = layer;
    ASSERT_OK(fill_layer(&run->layer, 1));
    ASSERT_OK(create_pd(&run->pd, &device, &run->layer));
    ASSERT_OK(cvy_primitive_create(&run->primitive, run->pd));
    ASSERT_OK(upload_layer(&run->buffers, &device, &run->layer, run->pd));
}

cvy_status_t execute(const prepared_t *run, const cvy_args_t *args)
{
    return cvy_primitive_execute(run->primitive, device.stream, args);
}

cvy_status_t check_result(const device_t *on, const prepared_t *run, const buffers_t *buffers)
{
    result_t found = {};
    result_t expected;
    cvy_status_t status = run_reference(&expected, &run->layer);

    if (status == CVY_SUCCESS)
        status = download_result(&found, on, buffers, run->pd);
    if (status == CVY_SUCCESS)
        status = compare(&found.md[0], found.values[0], expected.values[0], 0, 0);
    release_result(&found);
    release_result(&expected);
    return status;
}

void release_prepared(prepared_t *run)
{
    discard_buffers(&device, &run->buffers);
    cvy_primitive_destroy(run->primitive);
    cvy_pd_destroy(run->pd);
    release_layer(&run->layer);
}
