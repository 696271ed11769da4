#include "tests/tools/simulate/simulation.h"
#include "tools/simulate/atoms.h"

static firn_error err;

static const char pdb[] =
    "HEADER    TEST\r\n"
    "ATOM      1  N   THR A  12    -100.500-200.250  16.000  0.50102.16           N  \r\n"
    "ATOM      2  H   THR A  12       1.000   1.000   1.000  1.00102.16           H  \r\n"
    "HETATM    3  O   HOH A  13       1.000   1.000   1.000  1.00102.16           O  \r\n"
    "HETATM    4 MG    MG A  14       1.000   2.000   3.000\r\n"
    "ENDMDL\r\n"
    "ATOM      1  N   THR A  12       9.000   9.000   9.000  1.00102.16           N  \r\n";

#define CIF_HEAD                                                                                   \
    "data_test\nloop_\n_atom_site.type_symbol\n_atom_site.label_atom_id\n"                         \
    "_atom_site.label_comp_id\n_atom_site.Cartn_z\n_atom_site.Cartn_x\n_atom_site.Cartn_x_esd\n"   \
    "_atom_site.Cartn_y\n_atom_site.occupancy\n_atom_site.pdbx_PDB_model_num\n"

static const char cif[] = CIF_HEAD "N \"O5' a\" THR 16.0 -100.5 ? -200.25 0.5 1\n"
                                   "H H THR 1 1 ? 1 1 1\nO O HOH 1 1 ? 1 1 1\n"
                                   "MG O5' MG 3 1\n? 2 ? 1\n"
                                   "N N THR 9 9 ? 9 1 2\n#\nloop_\n_other.id\n1\n";

static void both_formats_give_the_heavy_atoms_of_the_first_model(void **state)
{
    (void)state;
    firn_test_write_text("a.pdb", pdb);
    firn_test_write_gzipped("a.cif.gz", cif, strlen(cif));
    const firn_atom expected[] = {{{-100.5, -200.25, 16}, 0.5}, {{1, 2, 3}, 1}};
    for (int f = 0; f < 2; f++) {
        firn_cloud cloud = {0};
        assert_ok(firn_cloud_read(f ? "a.cif.gz" : "a.pdb", &cloud, &err), &err);
        assert_int_equal(2, cloud.count);
        assert_memory_equal(expected, cloud.atoms, sizeof expected);
        free(cloud.atoms);
    }
}

static void bad_models_are_refused_by_name_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "'model' has no atoms"},
        {"\nATOM      1  N   THR A  12       1.000   2.0", "'model': line 2: the atom lacks a"},
        {"ATOM      1  N   THR A  12       1.000   2,000   3.000", "line 1: '2,000' is not a"},
        {CIF_HEAD "N N THR 1 nan ? 1 1 1\n", "line 12: 'nan' is not a coordinate"},
        {CIF_HEAD "N N THR 1 1", "the last atom has 5 of 9 values"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        firn_cloud cloud = {0};
        firn_test_write_text("model", cases[c][0]);
        assert_fails(firn_cloud_read("model", &cloud, &err), &err, cases[c][1]);
        free(cloud.atoms);
    }
}

static void deposited_models_give_their_atoms(void **state)
{
    (void)state;
    /* Their ATOM and HETATM records that are not water, hydrogen or unoccupied. */
    static const struct {
        const char *name;
        int count;
    } models[] = {
        {"models/1mnf_groel_D7.pdb.gz", 55552},
        {"models/1ql2_pf1_phage_helical.cif.gz", 966},
        {"models/2buk_stnv_capsid_I.pdb.gz", 1430},
        {"models/4v1w_apoferritin_O.cif.gz", 32736},
        {"models/4v5a_70S_ribosome_C1.cif.gz", 145243},
    };
    for (size_t m = 0; m < sizeof models / sizeof *models; m++) {
        firn_test_path path;
        if (!firn_test_find_data(models[m].name, &path))
            skip();
        firn_cloud cloud = {0};
        assert_ok(firn_cloud_read(path.text, &cloud, &err), &err);
        assert_int_equal(models[m].count, cloud.count);
        free(cloud.atoms);
    }
}

static void assert_peak(const char *path, int box_px, double pixel_angstrom, int x, int y, int z)
{
    firn_mrc map = read_mrc(path);
    assert_int_equal(box_px, map.nx);
    assert_close(map.pixel_angstrom, pixel_angstrom, 1e-6);
    int peak = 0, centre = box_px / 2;
    for (int i = 0; i < box_px * box_px * box_px; i++)
        peak = map.values[i] > map.values[peak] ? i : peak;
    assert_int_equal(((centre + z) * box_px + centre + y) * box_px + centre + x, peak);
    firn_mrc_free(&map);
}

static void specimens_keep_their_place_on_any_grid(void **state)
{
    (void)state;
    /* The second model is moved with the first, whose centre is (100, 0, 0). */
    firn_test_write_text("a.cif", CIF_HEAD "C C A -4 108 ? 12 1 1\nC C A 4 92 ? -12 0.5 1\n");
    firn_test_write_text("b.cif", CIF_HEAD "C C A 8 96 ? 0 1 1\n");
    simulate("--model a.cif,b.cif --particles 1");
    assert_peak("truth_1.mrc", 14, 4, 2, 3, -1);
    assert_peak("truth_2.mrc", 14, 4, -1, 0, 2);

    write_blob("blob.mrc", 24);
    simulate("--map blob.mrc --particles 1 --angpix 1");
    assert_peak("truth_1.mrc", 48, 1, 10, 4, -6);
    simulate("--map blob.mrc --particles 1 --angpix 2 --box 32");
    assert_peak("reference.mrc", 32, 2, 5, 2, -3);
}

static void every_class_has_the_symmetry_and_differs_from_the_others(void **state)
{
    (void)state;
    enum { BOX = 24 };
    simulate("--box 24 --sym D4 --classes 3 --particles 1");
    const char *paths[] = {"truth_1.mrc", "truth_2.mrc", "truth_3.mrc"};
    for (int k = 0; k < 3; k++) {
        firn_mrc map = read_mrc(paths[k]);
        const float(*v)[BOX][BOX] = (const float(*)[BOX][BOX])map.values;
        double size = 0, turned = 0, flipped = 0, mirrored = 0;
        for (int z = 1; z < BOX; z++)
            for (int y = 1; y < BOX; y++)
                for (int x = 1; x < BOX; x++) {
                    size += pow(v[z][y][x], 2);
                    turned += pow(v[z][y][x] - v[z][x][BOX - y], 2);
                    flipped += pow(v[z][y][x] - v[BOX - z][BOX - y][x], 2);
                    mirrored += pow(v[z][y][x] - v[BOX - z][y][x], 2);
                }
        assert_close(sqrt((turned + flipped) / size), 0, 1e-5);
        assert_true(sqrt(mirrored / size) > 0.1); /* it has a hand */
        assert_true(relative_difference(paths[k], paths[(k + 1) % 3]) > 0.1);
        firn_mrc_free(&map);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(both_formats_give_the_heavy_atoms_of_the_first_model),
        firn_test_in_folder(bad_models_are_refused_by_name_and_line),
        cmocka_unit_test(deposited_models_give_their_atoms),
        firn_test_in_folder(specimens_keep_their_place_on_any_grid),
        firn_test_in_folder(every_class_has_the_symmetry_and_differs_from_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
