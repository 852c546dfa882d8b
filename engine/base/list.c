#include "base/list.h"

void fl_list_init(fl_link *list)
{
    list->next = list->prev = list;
}

bool fl_list_is_empty(const fl_link *list)
{
    return list->next == list;
}

void fl_list_append(fl_link *list, fl_link *link)
{
    link->prev = list->prev;
    link->next = list;
    list->prev->next = link;
    list->prev = link;
}

void fl_list_remove(fl_link *link)
{
    if (!link->next)
        return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = link->prev = NULL;
}

fl_link *fl_list_shift(fl_link *list)
{
    fl_link *first = list->next;

    if (first == list)
        return NULL;
    fl_list_remove(first);
    return first;
}
