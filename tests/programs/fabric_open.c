#include <rdma/fabric.h>
#include <string.h>

int main(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    hints->fabric_attr->prov_name = strdup("tcp");
    return fi_getinfo(FI_VERSION(1, 5), "127.0.0.1", 0, FI_SOURCE, hints, &info) ||
           fi_fabric(info->fabric_attr, &fabric, 0) || fi_close(&fabric->fid);
}
